"""The manual keeps up with the product."""

import re
import subprocess
import sys

import pytest

from cudadoctor.cli import main as cli

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_rule_reference_is_current():
    generated = subprocess.run([sys.executable, ROOT / "docs/generate_rules.py"], capture_output=True, encoding="utf-8")
    assert generated.stdout == (ROOT / "docs/rules.md").read_text("utf-8"), "run docs/generate_rules.py"


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_option_is_in_the_manual(command):
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    options = set(re.findall(r"--[a-z-]+", cli.parser_for(command).format_usage()))
    assert f"cudadoctor {command}" in manual
    assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
