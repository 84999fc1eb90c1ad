"""The code in the README, the docs and examples/ runs, and their links lead somewhere.

CONTRIBUTING.md says how to write a page's examples.
"""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest

from agentguard import Policy, confine
from agentguard.cli.test import CaseFile

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
LESSONS = {ROOT / "docs/tutorial.md", *ROOT.glob("docs/guides/*.md")}
EXAMPLES = sorted(ROOT.glob("examples/*.py"))

BLOCK = re.compile(
    r'^(?P<fence>`{3,})(?P<language>\w*)(?: title="(?P<title>[^"]+)")?\n(?P<text>.*?)^(?P=fence)$',
    re.M | re.S,
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
NEEDS = re.compile(r"^(?:<!--|#) needs: (.*?)(?: -->)?$", re.M)

# A closed list, so that a misspelled need fails where it would otherwise skip.
PACKAGES = {
    *("cryptography", "fastapi", "mcp", "opentelemetry", "playwright", "psycopg"),
    *("pydantic_ai", "sqlglot", "uvicorn"),
}
PROGRAMS = {"chromium", "curl", "git", "mcp-server-filesystem", "mcp-server-git"}


def name(path):
    return path.relative_to(ROOT).as_posix()


def blocks(page, *languages):
    return [b for b in BLOCK.finditer(page.read_text("utf-8")) if b["language"] in languages]


def has(need, folder):
    if need == "confinement":  # The pages hide files, which Landlock cannot do.
        policy = Policy(workspace=folder, confine={"backend": "bubblewrap"})
        return confine.check(policy=policy).allowed
    assert need in PACKAGES | PROGRAMS, f"{need!r} is not among the needs that this test knows"
    return bool(shutil.which(need) if need in PROGRAMS else find_spec(need))


class Reader:
    """Someone who follows a page in an empty folder, with a home folder of their own."""

    def __init__(self, page, base):
        self.base, self.folder = base, base / "project"
        self.folder.mkdir()
        (base / "home").mkdir()
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("AGENTGUARD_", "XDG_"))}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = kept | {"HOME": str(base / "home"), "PATH": path}
        # The only skip, and it comes before anything has run.
        needs = re.findall(r"[\w-]+", " ".join(NEEDS.findall(page.read_text("utf-8"))))
        if lacking := [need for need in needs if not has(need, self.folder)]:
            pytest.skip(f"needs {', '.join(lacking)}")

    def run(self, *command):
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        return subprocess.run(
            command, cwd=self.folder, env=self.env, input="", timeout=120, **merged
        )

    def run_script(self, script):
        done = self.run(sys.executable, script)
        assert done.returncode == 0, done.stdout

    def type_in(self, transcript):
        """Each command prints what is shown below it. With nothing shown, it has to succeed."""
        commands = COMMAND.findall(transcript)
        assert commands, f"no line starts with `$ `:\n{transcript}"
        for command, shown in commands:
            done = self.run("bash", "-c", command)
            report = f"$ {command}\n{done.stdout}\nThe page shows:\n{shown}"
            assert ("Traceback (" in done.stdout) == ("Traceback (" in shown), report
            if shown.replace("...", "").strip():
                flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
                assert doctest.OutputChecker().check_output(shown, done.stdout, flags), report
            else:
                assert done.returncode == 0, report


def follow(page, base, *, lesson):
    """Save each titled block, type a lesson's commands, and run the other Python as one script."""
    reader, script = Reader(page, base), []
    for block in BLOCK.finditer(page.read_text("utf-8")):
        if block["title"]:
            file = reader.folder / block["title"]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block["text"], "utf-8")
        elif block["language"] == "python":
            script.append(block["text"])
        elif block["language"] == "console" and lesson:
            reader.type_in(block["text"])
    if script:
        (base / "page.py").write_text("\n".join(script), "utf-8")
        reader.run_script(base / "page.py")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p in LESSONS or blocks(p, "python")], ids=name
)
def test_a_reader_can_follow_the_page(page, tmp_path):
    follow(page, tmp_path, lesson=page in LESSONS)


@pytest.mark.parametrize("example", EXAMPLES, ids=name)
def test_examples_run(example, tmp_path):
    Reader(example, tmp_path).run_script(example)


@pytest.mark.parametrize(
    "text",
    [
        "```python\nimport a_package_that_is_missing\n```\n",
        "```python\nraise RuntimeError('Chromium: confine.unavailable')\n```\n",
        "<!-- needs: chromuim -->\n",
        "```console\n$ echo one\ntwo\n```\n",
        "```console\n$ false\n```\n",
        "```console\n$ python -c 'print(1); 1 / 0'\n...1...\n```\n",
    ],
)
def test_a_broken_page_fails_and_does_not_skip(text, tmp_path):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises((AssertionError, pytest.skip.Exception)) as caught:
        follow(page, tmp_path, lesson=True)
    assert caught.type is AssertionError


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=name)
def test_toml_blocks_are_policies(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "toml"):
        keys = tomllib.loads(block["text"])
        assert (CaseFile if "cases" in keys else Policy)(**keys).version == 1


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_block_of_code_is_found(page):
    """One that is indented, or has other options, would never be run."""
    rest = BLOCK.sub("", page.read_text("utf-8"))
    assert re.findall(r"^\s*```+\s*(?:py|toml|console).*", rest, re.M) == []
    assert blocks(page, "py", "python3", "pycon") == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if page.is_relative_to(ROOT / "docs"):
            assert target.resolve().is_relative_to(ROOT / "docs"), f"the site cannot reach {file}"
        # The anchors of the API come from docstrings, and the site's build checks those.
        if anchor and target.parent.name != "api":
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")}
    assert pages == set(listed)


def test_the_generated_pages_are_current():
    """This also fails for a policy key with no description, or an option with no help."""
    for page, text in runpy.run_path(ROOT / ".ci" / "reference_pages.py")["pages"]().items():
        assert page.read_text("utf-8") == text, "run `python .ci/reference_pages.py`"


def test_every_dependency_is_explained():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project, groups = settings["project"], settings["dependency-groups"]
    lists = [project["dependencies"], *project["optional-dependencies"].values(), *groups.values()]
    wanted = {re.match(r"[\w-]+", each)[0] for requirements in lists for each in requirements}
    table = (ROOT / "CONTRIBUTING.md").read_text("utf-8").partition("## Dependencies")[2]
    listed = re.findall(r"`(.*?)`", " ".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    assert set(listed) == wanted | {"hatchling"}


def test_ci_runs_the_test_command_of_the_readme():
    readme = (ROOT / "README.md").read_text("utf-8")
    (command,) = re.findall(r"^python3 .*nox$", readme, re.M)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()
