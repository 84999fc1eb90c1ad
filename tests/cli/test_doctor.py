import pytest
from click.testing import CliRunner

from agentguard.cli import main
from agentguard.confine.cures import bubblewrap_cures
from tests.confine.world import backend_named

APPARMOR = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"


def doctor(*words):
    return CliRunner().invoke(main, ["doctor", *map(str, words)])


def test_it_tries_each_back_end_and_lists_the_gaps(tmp_path, monkeypatch):
    for name in ("bubblewrap", "landlock-4"):
        backend_named(name, monkeypatch)
    result = doctor("--workspace", tmp_path)
    first, second, verdict = result.output.split("\n\n")
    assert result.exit_code == 0 and "confined by bubblewrap" in verdict
    assert first.startswith("bubblewrap: works") and "ok     hides protected files" in first
    assert second.startswith("landlock: works") and "gap    signals" in second


def test_it_says_how_to_get_the_rest(tmp_path, monkeypatch):
    backend_named("landlock", monkeypatch)
    from agentguard.confine import bubblewrap

    monkeypatch.setattr(bubblewrap, "bubblewrap", lambda: bubblewrap.Bubblewrap(None))
    (tmp_path / ".env").touch()
    result = doctor("--workspace", tmp_path)
    assert result.exit_code == 1 and "Install your system's package" in result.output
    assert '"protected_files"' in result.output.splitlines()[-1]


def test_a_back_end_that_leaks_fails_its_trial(tmp_path, monkeypatch):
    backend = backend_named("landlock", monkeypatch)
    monkeypatch.setattr(backend, "_restrict", lambda *_: None)
    result = doctor("--workspace", tmp_path)
    assert result.exit_code == 1 and "FAILED stops reads outside it" in result.output


@pytest.mark.parametrize(
    ("files", "told", "not_told"),
    [
        ({APPARMOR: "1\n"}, "profile bwrap /opt/bwrap flags=(unconfined)", "docker"),
        ({".dockerenv": ""}, "systempaths=unconfined", "sysctl"),
        ({APPARMOR: "1\n", "run/.containerenv": ""}, "userns=0", "apparmor_parser"),
        ({APPARMOR: "0\n", "proc/sys/user/max_user_namespaces": "0\n"}, "= 15000", "AppArmor"),
    ],
)
def test_the_cure_fits_the_machine(tmp_path, monkeypatch, files, told, not_told):
    monkeypatch.delenv("container", raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    said = "\n".join(bubblewrap_cures("/opt/bwrap", tmp_path))
    assert told in said and not_told not in said
