import pytest

from tests.postgres_server import running


@pytest.fixture(scope="session")
def postgres():
    with running() as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_url()
