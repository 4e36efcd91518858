"""Takes personal details out of Facts. The same detail always gets the same placeholder, so findings stay the same."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable

from cudadoctor.facts import Facts
from cudadoctor.support.serialize import reader, serialize

SYSTEM_FOLDER = re.compile(r"/?|/(?:usr(?:/local)?(?:/s?bin|/cuda.*)?|s?bin|lib|opt|etc|dev|tmp|var|run|home)")
# A user or host with one of these names is not told by it, and paths and rules depend on the word.
ORDINARY = re.compile(
    r"(?:cuda|cudnn|cu|sm|gcc|clang|lib|python|nvidia|java|jdk|linux|ubuntu|debian|rhel|x|amd|arm|aarch)[-_.0-9]*"
    r"|root|users?|host|localhost|home|public|default|native|dev|usr|s?bin|opt|etc|var|tmp|run|proc|sys|mnt|local|share"
    r"|include|targets?|stubs?|compat|src|build|test|gpu|cpu|mig|pci|bus|xid|nvrm|uvm|video|render|driver|kernel|open"
    r"|server|nouveau|nova|vfio|nvcc|ptx|nvvm|nccl|toolkit|runtime|compute|arch|code|path|env|site|packages|conda|pip|uv"
    r"|mamba|micromamba|venv|distro|hpc|sdk|docker|podman|apptainer|kubernetes|container|wsl|jetson|tegra|macos|windows"
    r"|torch|pytorch|jax|tensorflow|cupy|numba|triton|cutlass|cmake|nsight|eclipse|slurm|colab|sudo|apt|dnf|dkms|so|sh"
    r"|nvidiactl|visible|devices?|job|jobid|pbs|sbatch|repos|main|system|project|clone|vscode|clangd|onnxruntime|rocm"
    r"|msvc|torchvision|torchaudio|real|virtual|txt|cmakecache|bash|zsh|fish|github|download|developer|https?|com|[^a-z]*"
)
PUBLIC_HOST = re.compile(r"(?:[\w-]+\.)*(?:nvidia\.(?:com|cn)|nvidia\.github\.io|pytorch\.org)")

VALUE = r"""(?:\\?"[^"\n]*"|'[^'\n]*'|[^\s"']+)"""
URL = re.compile(
    r"""\b(?!file:)([a-z][a-z0-9+]{1,15}://)(?:\S{0,500}@)?([^\s/?#"'<>]*)([^\s?#"'<>]*)[^\s"'<>]*""", re.I
)
ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]+(?::[^\s/]{1,200}@[\w.-]+|@(?:[\w-]+\.)+[a-z]{2,}\b)", re.I)
NAMED = r"(?:token|secret|passw(?:or)?d|(?<![a-z])pass|pwd|(?:api|access|_|-)key|auth(?:orization)?|credential|serial)"
ASSIGNED = rf"""{NAMED}s?(?:[_ -](?:id|key|number))?["']?(?: *= *|: +)(?:(?:bearer|basic) +)?"""
SECRET = re.compile(rf"({ASSIGNED}|--[\w-]{{0,30}}{NAMED} +|bearer +)({VALUE})", re.I)
MACRO = re.compile(rf"((?<![\w-])(?:-D *|--define-macro[ =])\w+=)(?![0-9]{{1,4}}\b){VALUE}")
TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|nvapi-|xox[a-z]-|pypi-|AKIA|eyJ)[\w.-]{12,}"
    r"|[0-9a-f]{32,}\b|(?<!_)(?=[A-Za-z]*[0-9])(?=[a-z0-9]*[A-Z])[A-Za-z0-9]{24,})"
)
UUID = re.compile(
    r"(?<=GPU-|MIG-)[0-9a-f]{4,}(?:-[0-9a-f]+)*\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.IGNORECASE
)
SOME_HOME = r"""(?P<homes>[/\\](?:home|[Uu]sers)[/\\]+)(?P<owner>[^/\\:;"'\n=,]{1,40}(?=[/\\])(?<! )|[\w.@-]+)"""
SIGNER = re.compile(r"^\S+(?= Secure Boot Module Signature key)")  # Ubuntu names the key after the host


class Redactor:
    """Rewrites text from one machine."""

    def __init__(self, facts: Facts, users: Iterable[str] = (), hosts: Iterable[str] = ()) -> None:
        system, gpus = facts.system, (*facts.cuda.gpus, *facts.cuda.listed)
        strings: list[str] = []
        serialize(facts, lambda text: strings.append(text) or text)  # type: ignore[func-returns-value]
        everything = "\n".join(strings)
        products = [system.name, system.codename, *system.distros, *(gpu.name for gpu in gpus)]
        self.products = set(re.findall(r"[a-z0-9]+", " ".join(products).lower()))
        self.numbers: dict[str, dict[str, int]] = {}

        home = system.home.rstrip("/\\")
        home = "" if SYSTEM_FOLDER.fullmatch(home) else home
        start = r"(?:(?<![\w./-])|(?<=-[IL]))" if home.count("/") == 1 else ""  # /root, but not /opt/root
        own_home = rf"{start}{re.escape(home)}(?![\w@-]|\.\w)" if home else "(?!)"
        self.home = r"C:\Users\user" if "\\" in home else "/home/user"
        self.homes = re.compile(f"{own_home}|{SOME_HOME}")

        own = [system.user, re.split(r"[/\\]", home)[-1]]
        self.numbers["user"] = dict.fromkeys([name.lower() for name in own], 1)
        others = [found["owner"] for found in self.homes.finditer(everything) if found["owner"]]
        names = {name: self.user(name) for name in [*own, *others, *users] if name}
        names |= {part: "host" for host in hosts for part in (host, *host.split(".", 1)) if part not in names}
        secrets = [found[2].strip("\\\"'") for found in SECRET.finditer(everything)]
        names |= {secret: "hidden" for secret in secrets if len(secret) >= 6 and not secret.startswith("/")}
        self.names = {name.lower(): alias for name, alias in names.items() if not self.ordinary(name.lower())}
        longest_first = sorted(self.names, key=len, reverse=True)
        self.named = re.compile("|".join(map(occurrence, longest_first)) or "(?!)", re.IGNORECASE)

    def ordinary(self, name: str) -> bool:
        known = ORDINARY.fullmatch(name) or name in ("nvidia.com", "nvidia.cn")  # a host's domain
        return name in self.products or (name.isascii() and bool(known))

    def number(self, kind: str, detail: str) -> int:
        seen = self.numbers.setdefault(kind, {})
        return seen.setdefault(detail.lower(), max(seen.values(), default=0) + 1)

    def user(self, name: str) -> str:
        number = self.number("user", name)
        return "user" if number == 1 else f"user{number}"

    def some_home(self, found: re.Match[str]) -> str:
        return found["homes"] + self.user(found["owner"]) if found["owner"] else self.home

    def __call__(self, text: str) -> str:
        text = URL.sub(lambda url: url[1] + (url[2] + url[3] if PUBLIC_HOST.fullmatch(url[2]) else "host"), text)
        text = self.homes.sub(self.some_home, text)
        text = self.named.sub(lambda name: self.names.get(name[0].lower(), "user"), text)
        text = MACRO.sub(r"\1hidden", SECRET.sub(r"\1hidden", ADDRESS.sub("user@host", text)))
        text = UUID.sub(lambda uuid: f"00000000-0000-0000-0000-{self.number('uuid', uuid[0]):012}", text)
        return SIGNER.sub("host", TOKEN.sub(lambda token: f"hidden{self.number('token', token[0])}", text))

    def facts(self, facts: Facts) -> Facts:
        clean: Facts = reader(Facts)(serialize(facts, self))
        system = clean.system
        jobs = {name: "1" for name in system.env if name.endswith(("JOB_ID", "JOBID"))}  # PBS adds its server's name
        return clean._replace(system=system._replace(user=system.user and "user", env=system.env | jobs))


def occurrence(name: str) -> str:
    """A name counts between non-letters. A very short one counts only as a whole word or folder name."""
    edge = "[a-z]" if len(name) > 2 else r"[\w.+-]"
    return f"(?<!{edge}){re.escape(name)}(?!{edge})"


def for_this_machine(facts: Facts) -> Redactor:
    users = [os.environ.get(name, "") for name in ("SUDO_USER", "USER", "LOGNAME", "USERNAME")]
    return Redactor(facts, users, [platform.node(), os.environ.get("HOSTNAME", "")])
