"""`dinflow rank`."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import polars as pl

from benchmarks.harness import Setup, dinflow, print_table
from benchmarks.served_shop import first_model, typical_request
from benchmarks.visitors import CANDIDATES, Visitors
from pipeline.online.settings import open_store
from pipeline.registry.versions import find_version
from serving.encoding import encode
from serving.request import RankingRequest
from serving.saved_model import LoadedModel
from serving.signatures import ModelInputs

_MOST_USERS = 30_000


def batch(setup: Setup) -> None:
    """The whole command, against the model in process on ready requests of the same users."""
    folder, items = setup.folder / "latency", 2 * CANDIDATES
    config = first_model(folder, "dsin")[1]
    store, names = open_store(config), list(map(Visitors.name, range(_MOST_USERS)))
    dinflow("fill", config.file)
    profiles = store.read(names[:1000])
    for start in range(2000, _MOST_USERS, 1000):  # past the shop's own users, copies of theirs
        store.add(dict(zip(names[start : start + 1000], profiles, strict=True)))
    pl.DataFrame({"i": range(items)}).write_csv(folder / "all.csv")

    with LoadedModel(find_version(config, 1).folder) as model:
        inputs = ModelInputs.from_signatures(model.signatures)
        asked, _ = typical_request(config, items)
        trees = (asked | each.features | {"history": each.events} for each in profiles)
        ready = [encode(RankingRequest.parse(tree), inputs) for tree in trees]
        model.warm_up()
        rates = {}
        for callers in (1, 3):
            started = time.perf_counter()
            with ThreadPoolExecutor(callers) as threads:
                list(threads.map(partial(model.run, "serving_default"), ready))
            rates[callers] = len(ready) * items / (time.perf_counter() - started)

    def rows() -> Iterator[list[str]]:
        for callers, rate in rates.items():
            yield [f"The model in process, threads: {callers}", "", f"{rate:,.0f}", "", ""]
        for users in (_MOST_USERS // 10, _MOST_USERS):
            pl.DataFrame({"u": names[:users], "page": "home"}).write_csv(folder / "who.csv")
            files = ["--users", folder / "who.csv", "--candidates", folder / "all.csv"]
            done = dinflow("rank", config.file, *files, "-o", folder / "best.csv")
            rate = users * items / done.seconds
            figures = [
                f"{done.seconds:.0f}",
                f"{rate:,.0f}",
                ", ".join(f"{rate / each:.0%}" for each in rates.values()),
            ]
            yield [f"{users:,} users", *figures, f"{done.peak_gib:.2f}"]

    print_table("dinflow rank", ["", "Seconds", "Pairs/s", "Share", "Peak GiB"], rows())
