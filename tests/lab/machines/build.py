"""The lists of GPUs that builds are told to compile for."""

from machines.setups import cache

from cases import case, workstation


@case(warnings="build.wrong-arch", fix_names="CMAKE_CUDA_ARCHITECTURES:STRING=86")
def cmake_cache_has_retired_target(m):
    "/usr/local/cuda became CUDA 13, and the cache still has CUDA 12's default target."
    workstation(m, driver="580.95.05", cuda="13.0")
    cache(m, "/usr/local/cuda/bin/nvcc", "52")


@case(warnings="build.wrong-arch", fix_names="TORCH_CUDA_ARCH_LIST 7.5;8.9")
def torch_list_omits_gpu(m):
    "TORCH_CUDA_ARCH_LIST was written for the card before this one."
    workstation(m, "RTX 4090")
    m.env["TORCH_CUDA_ARCH_LIST"] = "7.5"
