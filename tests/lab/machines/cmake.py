"""The compiler that CMake is pointed at."""

from machines.setups import cache

from cases import case, workstation


@case()
def healthy_cmake_project(m):
    "A cache with nvcc's default target, and variables that list many GPUs, this one among them."
    workstation(m)
    cache(m, "/usr/local/cuda/bin/nvcc", "52")
    m.env |= {"CUDACXX": "nvcc", "CUDAARCHS": "70-real;80", "TORCH_CUDA_ARCH_LIST": "7.0 7.5 8.0 9.0+PTX"}


@case("cmake.cuda-compiler", fix_names="CMakeCache.txt")
def cmake_cache_outlives_toolkit(m):
    "The build folder was configured with a toolkit that has since been removed."
    workstation(m)
    cache(m, "/usr/local/cuda-12.2/bin/nvcc", "86")


@case(warnings="cmake.cuda-compiler", fix_names="CUDACXX")
def cudacxx_is_a_folder(m):
    "CUDACXX names the toolkit's bin folder."
    workstation(m)
    m.env["CUDACXX"] = "/usr/local/cuda/bin"
