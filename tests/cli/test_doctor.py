from click.testing import CliRunner

from agentguard.cli import main
from tests.confine.world import backend_named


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
