"""NVIDIA's apt repositories."""

from cases import case, workstation

REPOS = "https://developer.download.nvidia.com/compute/cuda/repos"


@case(warnings="apt.repository")
def repository_listed_twice(m):
    "add-apt-repository's line beside cuda-keyring's."
    workstation(m)
    m.at("/usr/share/keyrings/cuda-archive-keyring.gpg").write_bytes(bytes.fromhex("A4B469963BF863CC"))
    signed = "[signed-by=/usr/share/keyrings/cuda-archive-keyring.gpg]"
    m.write("/etc/apt/sources.list.d/cuda-ubuntu2204-x86_64.list", f"deb {signed} {REPOS}/ubuntu2204/x86_64/ /\n")
    m.write("/etc/apt/sources.list.d/cuda.list", f"deb {REPOS}/ubuntu2204/x86_64 /\r\n")
