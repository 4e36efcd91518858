"""The driver, from whether it is installed to whether it starts CUDA."""
