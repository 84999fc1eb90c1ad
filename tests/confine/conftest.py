import pytest

from tests.confine.sites import serve


@pytest.fixture
def site():
    with serve() as server:
        yield server
