"""The Trainer in a process of its own, as the benchmark of memory calls it."""

import pytest

from benchmarks.memory import trainers_peak_gib
from pipeline.config import load_config
from tests.shops import write_config, write_log


@pytest.mark.slow
def test_a_small_shop_needs_little_more_than_the_frameworks(tmp_path):
    write_log(tmp_path)
    assert 0.3 < trainers_peak_gib(load_config(write_config(tmp_path))) < 1.5
