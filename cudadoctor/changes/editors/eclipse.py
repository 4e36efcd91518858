"""Eclipse CDT and Nsight Eclipse Edition: the compiler's real include paths, as a file for their import wizard."""

from __future__ import annotations

import os
import re
from xml.etree import ElementTree

from cudadoctor.changes.editors import changed, header_folders
from cudadoctor.errors import Unanswered
from cudadoctor.facts.toolchain import Compiler
from cudadoctor.host.machine import Host
from cudadoctor.recipes.flags import Build
from cudadoctor.steps import Fix, advice

FILE = "cuda-eclipse-settings.xml"
SECTION = "org.eclipse.cdt.internal.ui.wizards.settingswizards.IncludePaths"
LANGUAGES = (  # the wizard matches by id or else by name, and skips a language that the project does not have
    ("c++", {"name": "CUDA C", "id": "com.nvidia.cuda.toolchain.language.cuda.cu"}),
    ("c++", {"name": "C++ Source File"}),
    ("c++", {"name": "GNU C++"}),
    ("c", {"name": "C Source File"}),
    ("c", {"name": "GNU C"}),
)


def plan(build: Build, host: Host) -> list[Fix]:
    if not build.compiler:
        raise Unanswered("nvcc has no host compiler to ask for its include paths; see `cudadoctor check`")
    folders = {language: search_list(host, build.compiler, language) for language in ("c", "c++")}
    root = ElementTree.Element("cdtprojectproperties")
    section = ElementTree.SubElement(root, "section", name=SECTION)
    for language, attributes in LANGUAGES:
        element = ElementTree.SubElement(section, "language", attributes)
        for folder in dict.fromkeys([*header_folders(build, host), *folders[language]]):
            ElementTree.SubElement(element, "includepath").text = folder
    ElementTree.indent(root)
    text = f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
    path = os.path.join(host.cwd, FILE)
    fixes = list(changed(host, f"List the include paths of {build.toolkit} and {build.compiler}.", {path: text}))
    step = f"In Eclipse, open Properties > C/C++ General > Paths and Symbols > Import Settings, and choose {path}."
    return fixes + [advice(step)] * bool(fixes)


def search_list(host: Host, compiler: Compiler, language: str) -> list[str]:
    """MSVC cannot be asked, so there the probe's knowledge is all that there is."""
    text = "" if compiler.family == "msvc" else host.run(compiler.path, "-E", "-v", "-x", language, os.devnull).text
    listing = text.partition("<...> search starts here")[2].partition("End of search list")[0]
    folders = [os.path.normpath(f) for f in re.findall(r"^ (/.*)", listing, re.M) if not f.endswith(" directory)")]
    return folders or list(compiler.system_folders)
