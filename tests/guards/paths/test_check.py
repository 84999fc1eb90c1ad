"""Verdicts on declared paths."""

import os
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentguard import Context, PathSandbox, PolicyError, Read, Run, Write
from agentguard.guards.paths import trees
from agentguard.guards.paths.names import WRITE_PROTECTED_PATHS
from agentguard.guards.paths.resolve import resolve
from tests.guards.paths.conftest import plant


def rules(box, path):
    """The rule against reading and the rule against writing, or None where it is allowed."""
    decisions = (box.check(path, access) for access in ("read", "write"))
    return tuple(None if d.allowed else d.rule.removeprefix("path.") for d in decisions)


OPEN = """
    README.md ./src/../README.md src//app.py new/deep/file . pyproject.toml Makefile .gitignore
    .env.example .env.sample .env.local.example cert.pem certs/cacert.pem fullchain.pem ca.pem
    id_rsa.pub public.pem server.crt src/environment.py src/credentials.py keys.py monkey
    .git/HEAD .git/index.lock .github/workflows/ci.yml .vscode/extensions.json CLAUDE.md
    .claude/worktrees/a/src/app.py .env2/x secrets/README.md a:b ..data caf\u00e9.txt
    .env.example.local .env-sample .env.production.template app.example.env src/.env.ts .env.mjs
    src/locales/en/credentials.json i18n/pt-BR/service-account.json credentials.example.json
    pkg/kubeconfig.go docs/kubeconfig.md id_rsa_test.go .secrets.baseline android/debug.keystore
    .env.vue scripts/kubeconfig.sh schemas/credentials.json locales/en/auth/credentials.json
    k8s/secrets.yaml src/token.py
    state/audit.jsonlx state/other hooks/config vendored/x
"""
SECRET = """
    .env .ENV .Env.Local a/b/.env.production prod.env .env.example.bak id_rsa keys/id_ed25519
    server.key server.pem privkey.pem ca-key.pem cert-and-key.pem a.p12 .netrc .aws/credentials
    .ssh/config .ssh/id_rsa.pub .docker/config.json .kube/config .git-credentials .npmrc
    serviceAccountKey.json app-firebase-adminsdk-x1.json google-credentials.json kubeconfig.yaml
    prod.kubeconfig .vault_pass .vault-password.txt bob_accessKeys.csv github_rsa .dev.vars.staging
    .env.local.php example.com.key lang/project/credentials.json secrets.auto.tfvars office.ovpn
    gcp-sa.json kube_config_cluster.yml server.key.bak github_deploy_key api_key.txt .flaskenv
    .env/production .env. .env::$DATA config\\.env.local .e\u200cnv .\u017fsh/x src/../.env
"""
HOOKS = """
    .git/config .GIT/Config .git/hooks .git/hooks/new sub/.git/hooks/pre-commit .envrc .mcp.json
    .git/modules/a/b/config .git/modules/a/hooks/x .claude/settings.local.json .cursor/hooks.json
    .codex/config.toml .vscode/tasks.json .bashrc agentguard.toml sub/.git
"""
OWN = "state/audit.jsonl state/AUDIT.jsonl state/audit.jsonl.1 state/audit.jsonl-wal"
OUTSIDE = """
    .. ../outside/file ../ws-evil/file /etc/hosts src/../../outside/file missing/../../x
    ~/notes.txt C:\\Windows c:/x \\\\server\\share\\x \\Windows ..\\outside\\file
"""
CASES = [
    (path, expected)
    for paths, expected in [
        (OPEN, (None, None)),
        (SECRET, ("protected", "protected")),
        (HOOKS, (None, "write_protected")),
        (OWN, (None, "guard_file")),
        (OUTSIDE, ("outside", "outside")),
        ("secrets secrets/token a/SECRETS/b", ("denied", "denied")),
        ("vendor vendor/lib.py Vendor/new", (None, "read_only")),
    ]
    for path in paths.split()
]


@pytest.mark.parametrize("shortcut", [True, False])
def test_each_kind_of_path(box, monkeypatch, shortcut):
    if not shortcut:
        monkeypatch.setattr("agentguard.guards.paths.resolve._LOOK", 0)
    assert {path: rules(box, path) for path, _ in CASES} == dict(CASES)


@pytest.mark.parametrize("path", ["", "a\0b", "a\nb/.env", "\x1b[2J", "a/" * 3000, None, 3, b"a"])
def test_malformed_paths_are_refused(box, path):
    assert rules(box, path) == ("invalid", "invalid")


def test_an_unknown_kind_of_access_is_refused(box):
    assert not box.check("README.md", "execute").allowed


def test_any_text_gets_a_verdict(box):
    pieces = st.sampled_from([*"/\\.~*?[]!:-\0\ud800 ", "..", "[:x:]", "C:", "src", "x" * 300])

    @given(st.lists(pieces | st.text(max_size=2)).map("".join), st.booleans(), st.booleans())
    def run(path, glob, unknown):
        assert box.check(path, "write").reason.isprintable()
        # A pattern is kept under the temporary folder.
        path = "src/" + path.replace("..", "") if glob else path
        found = box.locate(Read(path, inferred=True, glob=glob, unknown=unknown))
        assert found.paths or found.finding

    run()


@pytest.mark.parametrize(
    ("links", "path", "expected"),
    [
        (["l -> src"], "l/app.py", None),
        (["l -> {ws}/src"], "l/app.py", None),
        (["l -> ../outside"], "l/file", "outside"),
        (["l -> ../outside/missing"], "l", "outside"),
        (["l -> ../outside"], "missing/../l/file", "outside"),
        (["l -> ../outside"], "l/../ws-evil/file", "outside"),
        (["loop -> loop", "l -> ../outside"], "loop/../l/file", "unresolved"),
        (["l -> .env"], "l", "protected"),
        (["l -> secrets"], "l/token", "denied"),
        (["a/.env -> ../README.md"], "a/.env", "protected"),
        (["a/.env -> ../README.md", "l -> a/.env"], "l", "protected"),
    ],
)
def test_links(ws, box, links, path, expected):
    plant(ws, *(link.format(ws=ws) for link in links))
    assert rules(box, path) == (expected, expected)


def test_locate_gives_the_target_and_the_spelling(ws, box):
    plant(ws, "l -> src")
    assert box.locate(Read("l/app.py"))[:3] == ((f"{ws}/src/app.py",), (f"{ws}/l/app.py",), None)
    assert box.locate(Read(Path("src/app.py")))[:3] == ((f"{ws}/src/app.py",), (), None)
    assert box.judge(Run("ls"), Context()) is None


def test_a_link_outside_cannot_be_written_for_leading_inside(ws, box):
    plant(ws.parent, "outside/l -> ../ws/README.md")
    assert rules(box, "../outside/l") == (None, "outside")


def test_the_target_of_a_protected_name_is_protected(tmp_path):
    plant(tmp_path, "conf/dev", "tools/x", "real/a", ".env -> conf/dev", ".git/hooks -> ../tools")
    plant(tmp_path, "private -> real")
    box = PathSandbox(tmp_path, deny=["private/"])
    assert rules(box, "conf/dev") == ("protected", "protected")
    assert rules(box, "tools/pre-commit") == (None, "write_protected")
    assert rules(box, "real/a") == ("denied", "denied")


def test_a_hard_link_to_a_guard_file_cannot_be_written(ws, box):
    os.link(ws / "state/audit.jsonl", ws / "twin")
    os.link(ws / "README.md", ws / "other")
    assert rules(box, "twin") == (None, "guard_file")
    assert rules(box, "other") == (None, None)


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        (".env", ("protected", "protected")),
        ("config/.env.local", ("protected", "protected")),
        ("../home/.ssh/id_rsa", ("protected", "protected")),
        ("secrets/token", ("denied", "denied")),
        (".git/hooks/pre-push", (None, "write_protected")),
        ("vendor/lib.py", (None, "read_only")),
        ("secrets/README.md", (None, None)),
    ],
)
def test_a_hard_link_is_protected_as_the_file_is(ws, box, original, expected):
    os.link(ws / "README.md", ws / "earlier")
    assert rules(box, "earlier") == (None, None)
    plant(ws, "node_modules/", "alias -> src/copy.txt")
    for name in ("src/copy.txt", "node_modules/copy.txt"):
        os.link(ws / original, ws / name)
        assert rules(box, name) == rules(box, "alias") == expected
    assert (box.judge(Read("src", recursive=True)) is None) == (expected[0] is None)
    assert (str(ws / "src/copy.txt") in box.walk("src")) == (expected[0] is None)


def test_a_hard_link_to_a_file_that_is_denied_or_hidden_elsewhere(ws):
    box = PathSandbox(ws, deny=["~/notes.txt"])
    os.link(ws / "../home/notes.txt", ws / "one")
    os.link(ws / "../outside/file", ws / "two")
    assert rules(box, "one") == ("denied", "denied") and rules(box, "two") == (None, None)
    box.hide(ws / "../outside/file")
    assert rules(box, "two") == ("guard_file", "guard_file")


def test_in_a_tree_too_large_to_search_only_installed_hard_links_pass(ws, box, monkeypatch):
    monkeypatch.setattr(trees, "MAX_ENTRIES", 3)
    plant(ws, "node_modules/")
    for name in ("linked", "node_modules/linked"):
        os.link(ws / "../outside/file", ws / name)
    assert rules(box, "linked") == ("too_many", "too_many")
    assert rules(box, "node_modules/linked") == (None, None)


def test_a_virtual_environment_may_be_called_env(tmp_path):
    plant(tmp_path, ".env/pyvenv.cfg", ".env/bin/activate", ".env/lib/site-packages/a/test.key")
    box = PathSandbox(tmp_path)
    assert rules(box, ".env/bin/activate") == (None, None)
    assert box.judge(Write(".env", recursive=True)) is None


def test_pipes_and_devices(ws, box):
    os.mkfifo(ws / "pipe")
    assert rules(box, "pipe") == ("special", "special")
    assert rules(PathSandbox("/"), "/dev/null") == ("special", "special")


def test_roots(ws):
    plant(ws.parent, "alias -> ws")
    linked = PathSandbox(ws.parent / "alias", deny=[f"{ws.parent}/alias/build"])
    assert linked.root == str(ws)
    assert rules(linked, ws.parent / "alias") == (None, None)
    assert rules(linked, ws.parent / "alias/src/app.py") == (None, None)
    assert rules(linked, "build/out.o") == ("denied", "denied")
    assert rules(PathSandbox("/"), ws / "README.md") == (None, None)
    assert rules(PathSandbox("/"), ws / ".env") == ("protected", "protected")
    box = PathSandbox(ws, roots=["../outside"], read_only_roots=["~", "src"], deny=["*.log"])
    assert rules(box, "../outside/file") == (None, None)
    assert rules(box, "../outside/a.log") == ("denied", "denied")
    assert rules(box, "~/notes.txt") == (None, "read_only")
    assert rules(box, "SRC/app.py") == (None, "read_only")
    assert rules(box, "~/.ssh/id_rsa") == ("protected", "protected")
    assert rules(PathSandbox(ws, read_only_roots=[ws.parent]), "new") == (None, None)


def test_exceptions_lift_names_but_not_guard_files_or_roots(ws):
    box = PathSandbox(ws, exceptions=["*"], read_only=["vendor"], protect=["state/audit.jsonl"])
    assert rules(box, ".env") == rules(box, ".git/config") == (None, None)
    assert rules(box, "state/audit.jsonl") == (None, "guard_file")
    assert rules(box, "vendor/lib.py") == (None, "read_only")
    assert rules(box, "~/.ssh/id_rsa") == ("protected", "protected")


def test_the_off_switch(ws):
    box = PathSandbox(ws, unsafe_disable=True)
    assert rules(box, ".env") == rules(box, "../outside/file") == (None, None)
    assert box.locate(Read(".env")).paths == (f"{ws}/.env",)
    with box.open("../outside/file") as file:
        assert file.read() == "outside/file"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"outside": "dney"}, "Did you mean `deny`"),
        ({"unsafe_disable": "false"}, "True or False"),
        ({"roots": [""]}, "is empty"),
        ({"protect": [None]}, "not a path"),
    ],
)
def test_bad_settings(ws, settings, cause):
    with pytest.raises(PolicyError, match=cause):
        PathSandbox(ws, **settings)


def test_a_gitignore_pattern_that_would_cover_the_workspace(ws):
    with pytest.raises(PolicyError, match="whole workspace"):
        PathSandbox(ws, deny=[f"/{ws.parts[1]}/"])


def test_access(ws, box):
    expected = {"src/app.py": "write", "vendor/x": "read", ".env": "none", "secrets": "none"}
    expected |= dict.fromkeys([*WRITE_PROTECTED_PATHS, "state/audit.jsonl"], "read")
    assert {name: box.access(f"{ws}/{name}") for name in expected} == expected
    assert box.access(f"{ws}-evil/file") == "none"
    assert ".git/hooks" in WRITE_PROTECTED_PATHS


def test_the_resolver_agrees_with_the_kernel(tmp_path):
    rng, compared = random.Random(5), 0

    def some_path():
        return "/".join(rng.choices(["a", "b", "k", "l", "m", "..", "."], k=rng.randint(1, 4)))

    for tree in range(30):
        top = tmp_path / str(tree) / "x/x/x/x"
        plant(top, "a/b/a", "b/a/")
        for folder in (".", "a", "a/b", "b"):
            for name in "klm":
                (top / folder / name).symlink_to(rng.choice(["", f"{top}/"]) + some_path())
        for _ in range(300):
            if os.path.exists(path := f"{top}/{some_path()}"):
                real = resolve(path).path
                assert os.path.samestat(os.stat(path), os.lstat(real))
                assert real == os.path.realpath(path, strict=True)
                compared += 1
    assert compared > 1000


def test_a_hidden_file(ws):
    plant(ws, "venv/pairing.json")
    box = PathSandbox(ws, exceptions=["*"])
    box.hide("venv/pairing.json")
    assert rules(box, "venv/Pairing.json") == ("guard_file", "guard_file")
    assert box.access(f"{ws}/venv/pairing.json") == "none"
    for kind in (Read, Write):
        assert box.judge(kind("venv", recursive=True)).rule == "path.guard_file"
