import pytest

from tests.online.servers import StoreServer


@pytest.fixture
def store_server(tmp_path):
    with StoreServer(tmp_path) as server:
        yield server


@pytest.fixture(params=["SQLite", "Redis"])
def store_url(request):
    return request.getfixturevalue("store_server").url if request.param == "Redis" else None
