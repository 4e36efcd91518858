"""Editors' settings."""

from builder import HOME
from cases import case, workstation


@case(warnings="editor.include-path", fix_names="vscode")
def editor_names_removed_toolkit(m):
    "VS Code's include path leads to a toolkit that was removed."
    workstation(m)
    settings = '{"configurations": [{"name": "Linux", "includePath": ["/usr/local/cuda-10.2/include",]}]} // mine\n'
    m.write(f"{HOME}/.vscode/c_cpp_properties.json", settings)
