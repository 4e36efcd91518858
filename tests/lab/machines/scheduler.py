"""A cluster's jobs and login nodes."""

from cases import case, workstation


@case()
def healthy_slurm_job(m):
    "A job that was given a GPU."
    workstation(m, "A100,A100")
    m.env |= {"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "1", "CUDA_VISIBLE_DEVICES": "0"}


@case("scheduler.no-gpu", fix_names="--gres")
def job_without_gpu(m):
    "A Slurm job on a GPU node that asked for none."
    workstation(m, "A100")
    m.env |= {"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}


@case(warnings="scheduler.no-gpu")
def login_node(m):
    "A cluster's login node."
    m.system("rocky 9")
    m.toolkit("12.6")
    m.program("/usr/bin/sbatch", {})


@case(warnings="scheduler.no-gpu", fix_names="--gres")
def login_node_with_srun(m):
    "Only the interactive command of Slurm is offered."
    m.system("rocky 9")
    m.toolkit("12.6")
    m.program("/usr/bin/srun", {})
