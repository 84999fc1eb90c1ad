import pytest


@pytest.fixture(autouse=True)
def own_storage(tmp_path_factory, monkeypatch):
    """CrewAI keeps a database and settings under the user's home."""
    home = tmp_path_factory.getbasetemp() / "crewai"
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_DATA_HOME", str(home))
    monkeypatch.setenv("CREWAI_TESTING", "true")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
