"""Nsight, and the Java that it starts with."""

from machines.setups import TOOLKIT

from cases import case, workstation


@case()
def healthy_full_toolkit_no_java(m):
    "The Visual Profiler came with the toolkit, beside Nsight Compute, on a machine with no Java."
    workstation(m)
    m.nsight(TOOLKIT)
    m.remove(f"{TOOLKIT}/libnsight", f"{TOOLKIT}/bin/nsight")
    m.program(f"{TOOLKIT}/bin/ncu", {})


@case(warnings="nsight.java", fix_names="java-8-openjdk-amd64")
def nsight_on_java_11(m):
    "Nsight Eclipse Edition needs Java 8, which is installed but not the default."
    workstation(m, "GTX 1080 Ti", "440.33.01", "10.2", "elementary 5.1")
    m.nsight("/usr/local/cuda-10.2")
    m.java("11.0.6", default=True)
    m.java("1.8.0_242")
