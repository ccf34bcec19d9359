"""The manual's links and commands. tests/released/test_examples_of_docs.py runs its Python."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from torchsal.cli.app import app
from torchsal.cli.options.shared import OUTPUT_NAMES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = get_command(app).commands


def prose(page):
    return re.sub("```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    titles = re.findall("^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def options(command):
    return {name for parameter in COMMANDS[command].params for name in parameter.opts if name.startswith("-")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_links_every_page():
    assert all(f"(docs/{page.name})" in prose(PAGES[0]) for page in PAGES[2:])


def test_the_code_points_at_pages_that_exist():
    files = [ROOT / "Makefile", *(path for part in ("torchsal", "bench") for path in (ROOT / part).rglob("*.py"))]
    named = {name for path in files for name in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_commands_shown_have_those_options():
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    lines = re.findall(rf"^torchsal ({'|'.join(COMMANDS)}) (.*)", text, re.MULTILINE)
    assert lines
    for command, rest in lines:
        words = [word.strip("[]") for word in shlex.split(rest, comments=True)]
        assert {word for word in words if re.match(r"--?\w", word)} <= options(command), rest


def test_the_reference_names_every_option_and_output():
    named = set(re.findall(r"--?[a-z][\w-]*", (ROOT / "docs/cli.md").read_text()))
    assert set().union(*map(options, COMMANDS)) <= named
    rows = re.findall(r"^\| `(\w+)` \| `", (ROOT / "docs/outputs.md").read_text(), re.MULTILINE)
    assert set(re.split(", | and ", OUTPUT_NAMES)) <= set(rows)


def test_the_map_of_the_code_is_true():
    text = (ROOT / "docs/development.md").read_text()
    places = re.findall(r"`([\w.]+)`,? in `([\w/]+\.py)`", text)
    assert len(places) > 10
    for name, path in places:
        source = (ROOT / "torchsal" / path).read_text()
        assert all(re.search(rf"(class|def) {part}\b", source) for part in name.split(".")), name
    table = text.partition("## Code layout")[2].partition("###")[0]
    packages = {path.parent.name for path in ROOT.glob("torchsal/*/__init__.py")}
    assert packages <= set(re.findall(r"`(\w+)`", table))


@pytest.mark.parametrize("page", PAGES[2:], ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    files = [
        path.as_posix() for part in ("torchsal", "tests", "bench", "examples") for path in (ROOT / part).rglob("*.py")
    ]
    named = re.findall(r"`([a-z_/]+\.py)`", page.read_text())
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in files)] == []
