"""The manual shows only commands, routes, settings, paths and links that exist."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest
import typer

from spred_reid.app.api import create_app
from spred_reid.app.cli import cli
from spred_reid.service.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = {
    page: page.read_text()
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if page.name != "commands.md"
}
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def shell_lines(text):
    blocks = (block for language, block in BLOCK.findall(text) if language in {"", "sh"})
    return [line.strip() for block in blocks for line in block.replace("\\\n", "").splitlines()]


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", BLOCK.sub("", text))]


def parse(line, whole):
    """Put a line through the real parser. One inside a sentence may leave its arguments out."""
    words = shlex.split(re.split(r" \d?[>|&]|\)", line)[0], comments=True)
    command, words = typer.main.get_command(cli), words[words.index("spred-reid") + 1 :]
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    if hasattr(command, "commands"):
        assert words in ([], ["--help"], ["--version"]), line
    elif whole and not any(word.isupper() for word in words):
        command.make_context("spred-reid", words)
    else:
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("-")} <= known, line


@each_page
def test_every_command_line_is_accepted(page):
    ours = re.compile(r"(^|(?<=[ (]))spred-reid .*")
    for line in shell_lines(PAGES[page]):
        assert subprocess.run(["bash", "-n", "-c", line]).returncode == 0, line
        if (found := ours.search(line.partition("#")[0])) and not line.startswith("docker"):
            parse(found[0], whole=True)
    for span in spans(PAGES[page]):
        if span.startswith("spred-reid "):
            parse(span, whole=False)


@each_page
def test_every_make_target_and_script_exists(page):
    shown = "\n".join([*shell_lines(PAGES[page]), *spans(PAGES[page])])
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"\bmake ([\w-]+)", shown)) <= set(targets)
    packages = "app|benchmarks|catalog|client|common|examples|formats|indexer|service|tests|trainer"
    paths = re.findall(rf"(?<![\w/])(?:{packages})/[\w/.]+(?:\.py|/)(?!\w)", shown)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_routes_that_are_shown_are_those_that_exist(empty):
    def plain(path):
        return re.sub(r"\{\w+\}", "{}", path)

    paths = create_app(empty.settings).openapi()["paths"]
    real = {(method.upper(), plain(path)) for path in paths for method in paths[path]}
    pattern = r"\b(GET|POST|PUT|PATCH|DELETE) (/[\w/{}.-]*[\w}])"
    shown = {(m, plain(path)) for text in PAGES.values() for m, path in re.findall(pattern, text)}
    assert shown == real


def test_the_settings_that_are_shown_are_those_that_exist():
    real = {f"SPRED_{name.upper()}" for name in Settings.model_fields}
    assert set(re.findall(r"SPRED_\w+", PAGES[ROOT / "docs/settings.md"])) == real
    assert set(re.findall(r"SPRED_\w+", "".join(PAGES.values()))) == real


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, target


def test_the_command_reference_is_current():
    writer = runpy.run_path(str(ROOT / "docs/write_commands.py"))
    assert writer["PAGE"].read_text() == writer["render"](), "Run `make docs`."
