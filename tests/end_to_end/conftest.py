import pytest

from tests.shops import write_config, write_log


@pytest.fixture
def config(tmp_path):
    write_log(tmp_path)
    return write_config(tmp_path)
