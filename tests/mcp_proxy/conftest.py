import pytest

from tests.adapters.conftest import shop, world  # noqa: F401

pytest.importorskip("mcp")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["legacy", "auto"], ids=["handshake", "2026"])
def mode(request):
    """The generation of the protocol that the client speaks."""
    return request.param
