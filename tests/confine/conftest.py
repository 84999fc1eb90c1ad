import pytest

from tests.confine.sites import serve
from tests.confine.world import make_world


@pytest.fixture
def site():
    with serve() as server:
        yield server


@pytest.fixture(params=["bubblewrap", "landlock"])
def world(request, monkeypatch):
    """On each back end, as whoever runs the tests."""
    with make_world(request.param, "same", monkeypatch) as world:
        yield world


@pytest.fixture
def mounts(monkeypatch):
    """On bubblewrap, for what only mounts can do."""
    with make_world("bubblewrap", "same", monkeypatch) as world:
        yield world


@pytest.fixture(
    params=[(name, user) for name in ("bubblewrap", "landlock") for user in ("root", "ordinary")],
    ids="-".join,
)
def each_user(request, monkeypatch):
    with make_world(*request.param, monkeypatch) as world:
        yield world
