"""Containers, and what gives them a GPU."""

from machines.setups import without_driver

from builder import LIB
from cases import case, workstation


@case("container.no-gpu", fix_names="--gpus", fix_avoids="nvidia-driver- cuda-drivers")
def container_without_gpus(m):
    "The host has a driver, and the container was started without --gpus."
    m.system("ubuntu 22.04")
    m.gpu("A100")
    m.load_driver("560.35.03", nodes=False)
    m.container()
    m.toolkit("12.6")


@case("container.no-gpu", fix_names="--nv", fix_avoids="--gpus")
def apptainer_without_nv(m):
    "Apptainer shares /dev, and brings the driver's libraries only with --nv."
    without_driver(m, "A100")
    m.load_driver("560.35.03")
    m.container()
    m.remove("/.dockerenv")
    m.write("/.singularity.d/runscript")


@case("container.no-gpu", fix_avoids="docker nvidia-open")
def unmarked_container(m):
    "Only the variable `container` shows that this is one."
    without_driver(m, "A100")
    m.load_driver("560.35.03", nodes=False)
    m.container()
    m.remove("/.dockerenv")
    m.env["container"] = "oci"


@case(warnings="container.stale-cdi", fix_names="cdi")
def stale_cdi(m):
    "The CDI specification names the previous driver's library."
    workstation(m)
    m.write("/etc/cdi/nvidia.yaml", f"kind: nvidia.com/gpu\nmounts:\n- hostPath: {LIB}/libcuda.so.550.120\n")
