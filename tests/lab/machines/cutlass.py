"""CUTLASS's headers."""

from builder import HOME
from cases import case, workstation


@case(warnings="cutlass.headers", fix_names="submodule")
def cutlass_submodule_empty(m):
    "The project was cloned without --recursive."
    workstation(m)
    m.write(f"{HOME}/.gitmodules", '[submodule "x"]\n\tpath = csrc/nv\n\turl = https://github.com/NVIDIA/cutlass.git\n')
    m.at(f"{HOME}/csrc/nv").mkdir()
    m.write(f"{HOME}/.git/HEAD", "ref: refs/heads/main\n")
