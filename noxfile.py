"""`nox` runs the tests. `.ci/run` runs every session, and lets no test skip."""

import os
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|venv"
nox.options.sessions = ["tests"]

PROJECT = nox.project.load_toml("pyproject.toml")
EVERY_EXTRA = ",".join(PROJECT["project"]["optional-dependencies"])
LIGHT_EXTRAS = "runner,mcp,channel,otel"
# CrewAI cannot share an environment with the other frameworks.
CREWAI_TESTS = "tests/adapters/crewai"


def group(*names):
    return nox.project.dependency_groups(PROJECT, *names)


@nox.session
def tests(session):
    """Tests skip what is not installed, unless AGENTGUARD_TEST_NO_SKIPS installs it all."""
    if os.environ.get("AGENTGUARD_TEST_NO_SKIPS"):
        session.install("-e", f".[{EVERY_EXTRA}]", *group("test", "frameworks"))
    else:
        session.install("-e", f".[{LIGHT_EXTRAS}]", *group("test"))
    # Many tests start Python, which is several times slower if it may not cache bytecode.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    workers = ["--numprocesses=3", "--dist=loadfile"]
    session.run("pytest", "-q", "-rfEs", f"--ignore={CREWAI_TESTS}", *(session.posargs or workers))


@nox.session
def crewai(session):
    """The adapter suite on CrewAI."""
    session.install("-e", ".", *group("test", "crewai"))
    session.run("pytest", "-q", "--disable-warnings", CREWAI_TESTS)


@nox.session
def lint(session):
    """Style on everything, types on the source, and the order of the layers."""
    session.install("-e", f".[{EVERY_EXTRA}]", *group("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy", "--strict")
    session.run("lint-imports")


@nox.session
def demo(session):
    """The demo from a built wheel, in a clean environment outside the checkout."""
    session.install("build", "uv")
    with tempfile.TemporaryDirectory() as folder:
        session.run("python", "-m", "build", "--installer=uv", "--outdir", folder, silent=True)
        (wheel,) = Path(folder).glob("*.whl")
        clean = Path(folder, "clean")
        session.run("python", "-m", "venv", "--without-pip", clean)
        session.run("uv", "pip", "install", "-q", "--python", clean, f"{wheel}[runner]")
        with session.chdir(folder):
            program = clean / ("Scripts" if os.name == "nt" else "bin") / "agentguard"
            session.run(program, "demo", external=True)
