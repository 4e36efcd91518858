"""Plainly healthy machines. One that only looks broken is filed under the subject that it is a near miss for."""

from machines.setups import jetson, windows

from cases import case, workstation


@case()
def healthy(m):
    "An RTX 3090 with a driver, toolkit and compiler that match."
    workstation(m)


@case()
def healthy_wsl(m):
    "WSL has no /dev/nvidia*, no kernel module and no NVIDIA PCI device."
    m.wsl("ubuntu 24.04", "RTX 4090", "560.94")
    m.toolkit("12.6")


@case()
def large(m):
    "16 GPUs, 20 toolkits, 200 folders on PATH and 2,000 Python distributions."
    workstation(m, ",".join(["H100"] * 16), "580.95.05", "13.0")
    for number in range(19):
        m.toolkit("12.8", home=f"/usr/local/cuda-12.8-{number}", on_path=False)
    for number in range(200):
        m.script(f"/opt/tools/{number}/tool", "")
        m.env["PATH"] += f":/opt/tools/{number}"
    m.torch("2.9.1", "13.0", "75 80 86 90 100 120")
    for number in range(2000):
        m.wheel(f"package{number}", "1.0")


@case()
def windows_developer_prompt(m):
    "CUDA 12.8 in Visual Studio 2022's prompt, which speaks Chinese."
    windows(m, "12.8", "44", prompt="44")


@case()
def jetson_xavier(m):
    "A Xavier NX with JetPack 4: no PCI GPU and no driver package."
    jetson(m)


@case()
def cluster_node(m):
    "A healthy node, whose login shells print a greeting and get the toolkit from /etc/profile.d."
    workstation(m, "A100,A100")
    m.write("/etc/profile.d/cuda.sh", 'echo "Welcome to the cluster"\nexport PATH=/usr/local/cuda/bin:$PATH\n')
