"""Print tab completion for a shell: commands, options, abilities and rule ids."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from cudadoctor.cli.main import COMMANDS, parser_for
from cudadoctor.engine.loading import load_rules
from cudadoctor.facts.wants import ABILITIES

EXAMPLES = """\
  eval "$(cudadoctor completion bash)"     in ~/.bashrc
  eval "$(cudadoctor completion zsh)"      in ~/.zshrc, after compinit
  cudadoctor completion fish | source      in ~/.config/fish/config.fish"""
BASH = """\
_cudadoctor_complete() {{
    local words="{commands} --help --version"
    [ "$COMP_CWORD" = 1 ] || case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD-1]}}" in
{cases}
    esac
    COMPREPLY=($(compgen -W "$words" -- "${{COMP_WORDS[COMP_CWORD]}}"))
}}
complete -o default -F _cudadoctor_complete cudadoctor"""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def candidates() -> Iterator[tuple[str, str, list[str]]]:
    """A command, one of its options or nothing, and the words that may follow."""
    rules = sorted(load_rules())
    named: dict[str, list[str]] = {"--need": list(ABILITIES), "--ignore": rules, "--only": rules}
    for command in COMMANDS:
        words = rules * (command == "explain")
        for action in parser_for(command)._actions:
            option, choices = next(reversed(action.option_strings), ""), list(map(str, action.choices or ()))
            words += [option] if option else choices
            if option and action.nargs != 0:
                yield command, option, named.get(option, choices)
        yield command, "", words


def fish_lines() -> Iterator[str]:
    yield f"complete -c cudadoctor -f -n __fish_use_subcommand -a '{' '.join(COMMANDS)}'"
    for command, option, words in candidates():
        takes = f"-l {option[2:]} {'-x' if words else '-r'} " * bool(option)
        yield f"complete -c cudadoctor -n '__fish_seen_subcommand_from {command}' {takes}-a '{' '.join(words)}'"


def run(args: argparse.Namespace) -> int:
    if args.shell == "fish":
        print("\n".join(fish_lines()))
        return 0
    cases = [
        f'    "{command} "{option or "*"}) words="{" ".join(words)}" ;;' for command, option, words in candidates()
    ]
    if args.shell == "zsh":
        print("autoload -U bashcompinit && bashcompinit")
    print(BASH.format(commands=" ".join(COMMANDS), cases="\n".join(cases)))
    return 0
