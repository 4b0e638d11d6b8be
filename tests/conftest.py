import gc
import os

import pytest

from serving.memory import own_the_process

os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # as the commands have it on two cores
own_the_process()
gc.set_threshold(200_000, 20, 20)  # as a run has it
LONGEST_FIRST = ["training", "online", "end_to_end", "leaks", "stored", "ingestion", "serving"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fixture stay together: those of a folder, or of an end-to-end file."""
    for item in items:
        folder = item.path.parent.name
        item.add_marker(
            pytest.mark.xdist_group(item.path.stem if folder == "end_to_end" else folder)
        )
    items.sort(key=_turn)


def _turn(item):
    """Short groups come last, so that the workers end together."""
    folder = item.path.parent.name
    return LONGEST_FIRST.index(folder) if folder in LONGEST_FIRST else len(LONGEST_FIRST)
