"""Libraries that the loader does not find."""

from machines.setups import windows

from builder import HOME
from cases import case, workstation


@case(warnings="path.library", fix_names="lib64")
def runtime_not_loadable(m):
    "A toolkit unpacked in the home folder, whose libcudart the loader cannot find."
    workstation(m, cuda=None)
    m.toolkit("12.6", home=f"{HOME}/cuda 编程/cuda")


@case("path.library", fix_names="/usr/local/nvidia/lib64")
def driver_folder_dropped(m):
    "A script overwrote LD_LIBRARY_PATH in a pod whose driver is mounted in a folder of its own."
    m.system("ubuntu 22.04")
    m.gpu("T4")
    m.load_driver("560.35.03")
    m.driver_libraries("560.35.03", "/usr/local/nvidia/lib64")
    m.container()


@case(warnings="path.library", fix_names="bin/x64")
def windows_13_without_x64(m):
    "From CUDA 13 the DLLs are in bin\\x64, and only bin is on PATH."
    windows(m, "13.0", "44", prompt="44")
