"""Projects that state their needs."""

from builder import HOME
from cases import case, workstation


@case()
def healthy_for_the_project(m):
    "Every stated need is met, each at its very limit."
    workstation(m)
    needs = 'toolkit = "<=12"\ndriver = "560"\ncapability = 8.6\ngpus = 1\nmemory = "24 GiB"\n'
    m.write(f"{HOME}/cudadoctor.toml", needs)


@case("needs.toolkit", fix_names="cuda-11.8/bin", fix_avoids="install")
def project_needs_other_toolkit(m):
    "The project needs CUDA 11, which is installed beside the 12.6 on PATH."
    workstation(m)
    m.toolkit("11.8", default=False, on_path=False)
    m.write(f"{HOME}/cudadoctor.toml", 'need = ["build", "run"]\ntoolkit = "11"\n')


@case("needs.gpu")
def project_needs_more_gpus(m):
    "The project needs two GPUs, and CUDA_VISIBLE_DEVICES leaves one."
    workstation(m, "A100,A100")
    m.env["CUDA_VISIBLE_DEVICES"] = "0"
    m.write(f"{HOME}/pyproject.toml", '[tool.cudadoctor]\nneed = ["build"]\ngpus = 2\n')
