"""The operating system, the user, and the sources of packages."""

from typing import Literal, NamedTuple

from cudadoctor.support.versions import Version

Platform = Literal["linux", "wsl", "jetson", "macos", "windows"]
JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")  # one is set inside a scheduler's job


class Line(NamedTuple):
    """A line of a configuration file."""

    path: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}: {self.text}"


class Interpreter(NamedTuple):
    """The Python that cudadoctor itself runs in, which installs wheels into folders of cudadoctor's own."""

    path: str = "python3"
    has_pip: bool = True


class System(NamedTuple):
    platform: Platform = "linux"
    name: str = "Linux"
    distros: tuple[str, ...] = ()  # the distribution's id, then the ones that it derives from
    release: str = ""
    codename: str = ""  # of the Ubuntu or Debian underneath
    machine: str = "x86_64"
    kernel: str = ""
    glibc: Version = ()
    container: str = ""  # docker, podman, apptainer, kubernetes or another engine's name
    systemd: bool = False
    user: str = ""
    root: bool = False
    home: str = ""
    env: dict[str, str] = {}  # only the variables that matter to CUDA
    programs: dict[str, str] = {}  # the paths of those that a repair may call
    assignments: tuple[Line, ...] = ()  # where start-up files set those variables, as NAME=VALUE
    interpreter: Interpreter = Interpreter()

    @property
    def library_variable(self) -> str:
        return {"macos": "DYLD_LIBRARY_PATH", "windows": "PATH"}.get(self.platform, "LD_LIBRARY_PATH")

    @property
    def can_be_root(self) -> bool:
        return self.root or "sudo" in self.programs


class AptSource(NamedTuple):
    line: Line
    url: str
    signed_by: str = ""
    has_key: bool = True


class CdiSpec(NamedTuple):
    """A description of the GPUs for container engines."""

    path: str
    missing: tuple[str, ...] = ()  # the files that it names and that are gone


class Sources(NamedTuple):
    apt: tuple[AptSource, ...] = ()  # NVIDIA's only
    cdi: tuple[CdiSpec, ...] = ()
    debian: tuple[Line, ...] = ()  # the lines that list the components of Debian's own archive
