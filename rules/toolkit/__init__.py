"""The CUDA toolkit: whether it is there, whole, alone and right for the GPU."""
