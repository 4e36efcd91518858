"""Eclipse CDT and Nsight Eclipse Edition: the compiler's real include paths, as a file for their import wizard."""

from __future__ import annotations

import os
import re
from typing import Literal, NamedTuple, get_args
from xml.etree import ElementTree

from cudadoctor.changes.editors import header_folders, plan_writes
from cudadoctor.errors import Unanswered
from cudadoctor.facts.toolchain import Compiler
from cudadoctor.host.machine import Host
from cudadoctor.recipes.flags import Build
from cudadoctor.steps import Fix, advice

Language = Literal["c", "c++"]  # as the compiler's -x takes it


class EclipseLanguage(NamedTuple):
    """The wizard matches by id or else by name, and skips a language that the project does not have."""

    name: str
    compiled_as: Language
    id: str = ""


FILE = "cuda-eclipse-settings.xml"
SECTION = "org.eclipse.cdt.internal.ui.wizards.settingswizards.IncludePaths"
ECLIPSE_LANGUAGES = (
    EclipseLanguage("CUDA C", "c++", id="com.nvidia.cuda.toolchain.language.cuda.cu"),
    EclipseLanguage("C++ Source File", "c++"),
    EclipseLanguage("GNU C++", "c++"),
    EclipseLanguage("C Source File", "c"),
    EclipseLanguage("GNU C", "c"),
)


def plan(build: Build, host: Host) -> list[Fix]:
    if not build.compiler:
        raise Unanswered("nvcc has no host compiler to ask for its include paths; see `cudadoctor check`")
    cuda_folders = header_folders(build, host)
    folders = {}
    for language in get_args(Language):
        folders[language] = cuda_folders + system_include_folders(host, build.compiler, language)

    path = os.path.join(host.cwd, FILE)
    summary = f"List the include paths of {build.toolkit} and {build.compiler}."
    fixes = plan_writes(host, summary, {path: settings_xml(folders)})
    if fixes:
        wizard = "Properties > C/C++ General > Paths and Symbols > Import Settings"
        fixes.append(advice(f"In Eclipse, open {wizard}, and choose {path}."))
    return fixes


def settings_xml(folders: dict[Language, list[str]]) -> str:
    root = ElementTree.Element("cdtprojectproperties")
    section = ElementTree.SubElement(root, "section", name=SECTION)
    for language in ECLIPSE_LANGUAGES:
        element = ElementTree.SubElement(section, "language", name=language.name)
        if language.id:
            element.set("id", language.id)
        for folder in dict.fromkeys(folders[language.compiled_as]):
            ElementTree.SubElement(element, "includepath").text = folder
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def system_include_folders(host: Host, compiler: Compiler, language: Language) -> list[str]:
    if compiler.family == "msvc":  # it cannot be asked, so the probe's knowledge is all that there is
        return list(compiler.system_folders)
    output = host.run(compiler.path, "-E", "-v", "-x", language, os.devnull).text
    search_list = output.partition("<...> search starts here")[2].partition("End of search list")[0]
    folders = []
    for entry in re.findall(r"^ (/.*)", search_list, re.MULTILINE):
        if not entry.endswith(" directory)"):  # macOS's "(framework directory)"
            folders.append(os.path.normpath(entry))
    return folders or list(compiler.system_folders)
