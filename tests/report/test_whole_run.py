"""The page of a real run, whose attention comes from the exported model."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.ingestion.harness import HEADER, write_csv
from tests.report.made_up import HOUR, MARKUP, START, text

KINDS = {"columns": {name: name for name in [*HEADER, "kind"]}, "event_kinds": True}
NO_ITEM_ID = KINDS | {"behaviors": {"path": "events.csv", "columns": {"item": None}}}
POSITIVES = {"columns": {name: name for name in HEADER[:3]}, "negatives": 2}


def write_logs(folder):
    random, items = np.random.default_rng(0), [f"{MARKUP}{n}" for n in range(20)]
    rows = [
        (f"u{user}", item, START + step // 4 * HOUR + step * 1000 + user)
        for user in range(60)
        for step, item in enumerate(random.integers(20, size=40))
    ]
    log = [(u, items[i], t, int(random.random() < 0.1 + 0.7 * (i % 2))) for u, i, t in rows]
    events = [(u, items[i], f"brand{i % 4}", t + 500, "cart") for u, i, t in rows]
    write_csv(folder / "log.csv", HEADER, log)
    write_csv(folder / "events.csv", ["user", "item", "brand", "time", "kind"], events)
    brands = [(item, f"brand{n % 4}") for n, item in enumerate(items)]
    write_csv(folder / "items.csv", ["item", "brand"], brands)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "data", "expected"),
    [
        ("din", NO_ITEM_ID, ["cart brand", "8 heaviest of the"]),
        ("dsin", KINDS | {"behaviors": "events.csv"}, [f"cart {MARKUP}", "Bi-LSTM"]),
        ("base", POSITIVES, [f"ago {MARKUP}", "sampled, rank score"]),
    ],
    ids=["din", "dsin", "base"],
)
def test_a_run_writes_its_page(tmp_path, kind, data, expected):
    write_logs(tmp_path)
    config = {
        "name": "shop",
        "data": {"impressions": "log.csv", "items": "items.csv", **data},
        "features": {"brand": {"of": "item"}},
        "model": {"kind": kind},
        "training": {"epochs": 3},
    }
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "pipeline.cli", "run", tmp_path / "shop.yaml", "--json"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode in (0, 3), run.stderr
    outcome = json.loads(run.stdout)
    assert outcome["report"], run.stderr
    page = Path(outcome["report"]).read_text("utf-8")
    assert outcome["reason"] in text(page, "verdict")
    assert [words for words in expected if words not in text(page, "attention")] == []
    assert "<script" not in page
    [copy] = tmp_path.glob("runs/**/report.html")
    assert copy.read_text("utf-8") == page
