"""What a long history costs a ranking, in process."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Setup, bench_for, print_table, untrained
from benchmarks.peers.timing import CANDIDATES, median_milliseconds
from benchmarks.shops import write_shops
from pipeline.config import Config
from pipeline.evaluation.requests import as_input
from pipeline.records import CLICK, SKIP
from pipeline.trainer.export.request import request_spec
from pipeline.trainer.export.saving import export_model, invented_request
from serving.saved_model import LoadedModel

_SHORT, _LONG = 50, 2000


def histories(setup: Setup) -> None:
    shop = next(write_shops(setup.folder)).changed({"data.max_events": _LONG})
    bench = bench_for(shop)

    def rows() -> Iterator[list[str]]:
        for kind in ("din", "dsin"):
            config = shop.changed({"model.kind": kind})
            with tempfile.TemporaryDirectory() as folder:
                export_model(config, bench.data, untrained(config, bench.data), Path(folder))
                with LoadedModel(folder) as model:
                    requests = (_request(config, bench.test, events) for events in (_SHORT, _LONG))
                    calls = (partial(model.run, "serving_default", each) for each in requests)
                    short, long = map(median_milliseconds, calls)
            yield [kind.upper(), f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}x"]

    header = ["Model", f"{_SHORT} events", f"{_LONG:,} events", "Ratio"]
    print_table(f"Ranking {CANDIDATES} candidates, ms", header, rows())


def _request(config: Config, shown: pl.DataFrame, events: int) -> dict[str, np.ndarray]:
    """With the items and labels of logged impressions, in visits of ten a day."""
    now, rows, event = (
        shown["time"].max(),
        shown.sample(events + CANDIDATES, seed=1),
        np.arange(events),
    )
    request = invented_request(request_spec(config, {}), now, events, CANDIDATES)
    request["item"][0], request["history_item"][0] = np.split(as_input(rows["item"]), [CANDIDATES])
    request["history_kind"][0] = as_input(
        rows["label"][CANDIDATES:].replace_strict({1: CLICK, 0: SKIP})
    )
    request["history_time"][0] = now - 30_000 * (1 + event) - 86_400_000 * (event // 10)
    return request
