"""The only door to the machine. This file stays empty, since `fork` is imported before anything else."""
