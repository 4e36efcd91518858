"""Print tab completion for a shell: commands, options, abilities and rule ids."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import NamedTuple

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


class Completion(NamedTuple):
    """The words that may follow a command, or one of its options."""

    command: str
    option: str  # empty for the command itself
    words: list[str]


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: argparse.Namespace) -> int:
    if args.shell == "fish":
        print(fish_script())
        return 0
    if args.shell == "zsh":
        print("autoload -U bashcompinit && bashcompinit")
    print(bash_script())
    return 0


def completions() -> Iterator[Completion]:
    """A command's options come before the command itself, since bash takes the first case that matches."""
    rule_ids = sorted(load_rules())
    option_values: dict[str, list[str]] = {"--need": list(ABILITIES), "--ignore": rule_ids, "--only": rule_ids}
    for command in COMMANDS:
        words = []
        if command == "explain":
            words += rule_ids
        for action in parser_for(command)._actions:
            choices = [str(choice) for choice in action.choices or ()]
            if not action.option_strings:
                words += choices
                continue
            option = action.option_strings[-1]  # the long form
            words.append(option)
            takes_value = action.nargs != 0
            if takes_value:
                yield Completion(command, option, option_values.get(option, choices))
        yield Completion(command, "", words)


def bash_script() -> str:
    cases = []
    for command, option, words in completions():
        previous_word = option or "*"
        cases.append(f'    "{command} "{previous_word}) words="{" ".join(words)}" ;;')
    return BASH.format(commands=" ".join(COMMANDS), cases="\n".join(cases))


def fish_script() -> str:
    lines = [f"complete -c cudadoctor -f -n __fish_use_subcommand -a '{' '.join(COMMANDS)}'"]
    for command, option, words in completions():
        line = f"complete -c cudadoctor -n '__fish_seen_subcommand_from {command}'"
        if option:
            value_kind = "-x" if words else "-r"  # one of the words, or else a file's name
            line += f" -l {option.removeprefix('--')} {value_kind}"
        lines.append(f"{line} -a '{' '.join(words)}'")
    return "\n".join(lines)
