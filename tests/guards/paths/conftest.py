import pytest

from agentguard import PathSandbox


def plant(root, *names):
    """Make each file, holding its own name. `a -> b` makes a link, and `a/` a folder."""
    for name in names:
        name, _, target = name.partition(" -> ")
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if target:
            path.symlink_to(target)
        elif name.endswith("/"):
            path.mkdir(exist_ok=True)
        else:
            path.write_text(name)


@pytest.fixture
def ws(tmp_path, monkeypatch):
    """A small project, with a home folder and a look-alike sibling beside it."""
    base = tmp_path.resolve()
    monkeypatch.setenv("HOME", str(base / "home"))
    plant(base, "outside/file", "ws-evil/file", "home/.ssh/id_rsa", "home/notes.txt")
    plant(
        base / "ws",
        *["README.md", "src/app.py", "src/util.py", ".env", ".env.example", "build/out.o"],
        *[".git/config", ".git/hooks/pre-push", ".git/HEAD", "config/.env.local"],
        *["secrets/token", "secrets/README.md", "vendor/lib.py", "state/audit.jsonl"],
    )
    return base / "ws"


@pytest.fixture
def box(ws):
    return PathSandbox(
        ws,
        deny=["secrets/"],
        read_only=["vendor/"],
        exceptions=["secrets/README.md"],
        protect=[ws / "state/audit.jsonl"],
    )
