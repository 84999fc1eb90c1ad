"""`nox` runs the tests, and `nox --list` shows the rest. `.ci/run` lets no test skip."""

import os
import re
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|venv"
nox.options.sessions = ["tests"]

PROJECT = nox.project.load_toml("pyproject.toml")
EXTRAS = PROJECT["project"]["optional-dependencies"]
EVERY_EXTRA = ",".join(EXTRAS)
LIGHT_EXTRAS = "runner,mcp,channel,otel,sql"
# CrewAI cannot share an environment with the other frameworks.
CREWAI_TESTS = "tests/adapters/crewai"
CLIENT_TESTS = "tests/clients"
CLIENTS = [
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "@google/gemini-cli@0.72.0",
]
FRAMEWORK_TESTS = ["tests/adapters", "tests/runner", "tests/mcp_proxy", f"--ignore={CREWAI_TESTS}"]
CORE_TESTS = [f"tests/{name}" for name in ("core", "policy", "gate", "approval", "store")]
WORKERS = ["--numprocesses=3", "--dist=loadfile"]


def group(*names):
    return nox.project.dependency_groups(PROJECT, *names)


def requirements(*extras):
    return [
        *PROJECT["project"]["dependencies"],
        *(each for name in extras for each in EXTRAS[name]),
    ]


def pytest(session, *selection):
    """What follows `--` on the command line replaces the workers, and any selection of tests."""
    # Many tests start Python, which is several times slower if it may not cache bytecode.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    ignored = [word for word in selection if word.startswith("--ignore")]
    words = [*ignored, *session.posargs] if session.posargs else [*selection, *WORKERS]
    session.run("pytest", "-q", "-rfEs", "--durations=10", *words)


@nox.session
def tests(session):
    """Tests skip what is not installed, unless AGENTGUARD_TEST_NO_SKIPS installs it all."""
    if os.environ.get("AGENTGUARD_TEST_NO_SKIPS"):
        session.install("-e", f".[{EVERY_EXTRA}]", *group("test", "frameworks"))
    else:
        session.install("-e", f".[{LIGHT_EXTRAS}]", *group("test"))
    pytest(session, f"--ignore={CREWAI_TESTS}", f"--ignore={CLIENT_TESTS}")


@nox.session
def core(session):
    """The core, store and confinement tests, for another Python: add --force-python PATH."""
    session.install("-e", ".[postgres,otel,keyring]", *group("test"))
    pytest(session, *CORE_TESTS, "tests/confine", "tests/cli/test_doctor.py")


@nox.session
def crewai(session):
    """The adapter suite on CrewAI."""
    session.install("-e", ".", *group("test", "crewai"))
    session.run("pytest", "-q", "--disable-warnings", CREWAI_TESTS)


@nox.session
def clients(session):
    """Pinned copies of three coding agents, behind the hook. Needs root on Linux, and npm."""
    session.install("-e", ".", *group("test"))
    folder = Path(session.virtualenv.location, "clients").resolve()
    quiet = ["--silent", "--no-audit", "--no-fund"]
    session.run("npm", "install", *quiet, "--prefix", str(folder), *CLIENTS, external=True)
    # They get nothing but loopback, and none of their processes outlives the tests.
    isolated = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"]
    script = 'ip link set lo up && pytest -q -rfEs --durations=10 "$@"; exit $?'
    words = session.posargs or [CLIENT_TESTS, "--numprocesses=3"]
    env = {"AGENTGUARD_TEST_CLIENTS": str(folder), "PYTHONDONTWRITEBYTECODE": None}
    session.run(*isolated, script, "sh", *words, env=env, external=True)


@nox.session
def latest(session):
    """The adapter and runner tests on the newest releases, with every upper bound lifted."""
    wanted = [*requirements(*EXTRAS), *group("test", "frameworks")]
    session.install("--upgrade", *(re.sub(r",\s*<=?[\w.]+", "", each) for each in wanted))
    session.install("--no-deps", "-e", ".")
    pytest(session, *FRAMEWORK_TESTS)


@nox.session(venv_backend="uv")
@nox.parametrize("part", ["base", "frameworks"], ids=["base", "frameworks"])
def oldest(session, part):
    """The tests on the lowest bounds. The base has a run of its own, as frameworks raise them."""
    if part == "base":
        wanted = requirements("postgres", "sql", "otel", "keyring", "channel")
        selection = [*CORE_TESTS, "tests/guards", "tests/audit", "tests/channel"]
    else:
        wanted, selection = [*requirements(*EXTRAS), *group("frameworks")], FRAMEWORK_TESTS
    session.install("--resolution=lowest-direct", *wanted)
    # The tools are the newest that go with what is installed by now.
    frozen = Path(session.virtualenv.location, "oldest.txt")
    frozen.write_text(session.run("uv", "pip", "freeze", "-q", silent=True, external=True))
    session.install("--constraint", str(frozen), "-e", ".", *group("test"))
    pytest(session, *selection)


@nox.session
def lint(session):
    """Style on everything, types on the source, the order of the layers, and import cycles."""
    session.install("-e", f".[{EVERY_EXTRA}]", *group("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy", "--strict")
    session.run("lint-imports")
    session.run("python", ".ci/import_cycles.py")


@nox.session
def docs(session):
    """The manual as a site in site/, which fails on a broken link. Add `-- serve` to read it."""
    session.install("-e", ".", *group("docs", "test"))
    session.run("python", ".ci/reference_pages.py")
    # Zensical checks links to pages and anchors, but not those to other files or in the navigation.
    session.run("pytest", "-q", "tests/test_docs.py", "-k", "links or navigation")
    session.run("zensical", *(session.posargs or ["build", "--clean", "--strict"]))


@nox.session
def demo(session):
    """The demo from a wheel and from the last commit's git URL, each outside the checkout."""
    session.install("build", "uv")
    with tempfile.TemporaryDirectory() as folder:
        session.run("python", "-m", "build", "--installer=uv", "--outdir", folder, silent=True)
        (wheel,) = Path(folder).glob("*.whl")
        commit = session.run("git", "rev-parse", "HEAD", external=True, silent=True).strip()
        sources = {"wheel": wheel.as_uri(), "git": f"git+{Path.cwd().as_uri()}@{commit}"}
        with session.chdir(folder):
            for name, url in sources.items():
                session.run("python", "-m", "venv", "--without-pip", name)
                clean = Path(folder, name)
                session.run(
                    "uv", "pip", "install", "-q", "-p", clean, f"agentguard[runner] @ {url}"
                )
                program = clean / ("Scripts" if os.name == "nt" else "bin") / "agentguard"
                session.run(program, "demo", external=True)
