"""The code in the README, the docs and examples/ runs, and their links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

from agentguard import Policy
from agentguard.cli.test import CaseFile
from tests.support import python

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def name(path):
    return path.relative_to(ROOT).as_posix()


def run(script, folder):
    done = python(script, cwd=folder, input="")
    missing = re.search(r"ModuleNotFoundError: No module named '(?!agentguard)(\w+)", done.stderr)
    if done.returncode and missing:
        pytest.skip(f"needs the optional package {missing[1]}")
    if done.returncode and (
        lacks := re.search(r"confine\.(unavailable|gap)|Chromium", done.stderr)
    ):
        pytest.skip(f"needs what this machine lacks: {lacks.string.splitlines()[-1]}")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name)
def test_python_blocks_run(page, tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "page.py"
    script.write_text("\n".join(blocks(page, "python")), "utf-8")
    run(script, tmp_path_factory.mktemp("folder"))


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_examples_run(example, tmp_path):
    run(example, tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=name)
def test_toml_blocks_are_policies(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "toml"):
        keys = tomllib.loads(block)
        assert (CaseFile if "cases" in keys else Policy)(**keys).version == 1


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")}
    assert pages - set(listed) == set()


def test_ci_runs_the_test_command_of_the_readme():
    readme = (ROOT / "README.md").read_text("utf-8")
    (command,) = re.findall(r"^python3 .*nox$", readme, re.M)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()
