"""Whole default runs and the input path, beside an earlier commit's in one environment."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.harness import Setup, dinflow, print_table, usual_environment
from benchmarks.logs import write_reference_log
from pipeline.config import load_config
from pipeline.simulator import SHOP_CONFIG, Shop, simulate

EARLIER = "b4a0e98"  # 0.2.1
_SHOP = Shop(users=7600, items=5000, seed=41)


def releases(setup: Setup) -> None:
    """Each real log gets the columns of its config, and every other setting's default."""
    shop = setup.folder / "shop-300k"
    simulate(_SHOP).write(shop)
    (shop / "config.yaml").write_text(SHOP_CONFIG)
    codes = (_earlier_checkout(setup), Path.cwd())

    def rows() -> Iterator[list[str]]:
        demos = [dinflow("demo", "--folder", _emptied(setup), code=code) for code in codes]
        yield ["The demo", *_times(*(each.seconds for each in demos)), "", ""]
        for file in (shop / "config.yaml", *setup.logs):
            runs = [dinflow("run", _defaults(setup, file), "--json", code=code) for code in codes]
            losses = (f"{json.loads(each.output)['test']['logloss']:.4f}" for each in runs)
            yield [load_config(file).name, *_times(*(each.seconds for each in runs)), *losses]

    header = ["Run", f"{EARLIER}, s", "Now, s", "Ratio", f"{EARLIER}, log loss", "Now, log loss"]
    print_table("Whole commands", header, rows())


def inputs(setup: Setup) -> None:
    """DIN's stream of batches with no model behind it, on the real logs and on a generated one."""
    generated = write_reference_log(setup.folder / "1000000-40", 1_000_000)
    script = Path(__file__).with_name("input_path.py").read_text()
    checkouts = {"earlier": _earlier_checkout(setup), "today": Path.cwd()}

    def speeds(file: Path, which: str) -> list[float]:
        command = [sys.executable, "-", str(_defaults(setup, file)), which]
        options = {"cwd": checkouts[which], "env": usual_environment(), "text": True}
        output = subprocess.check_output(command, input=script, **options)
        return json.loads(output.splitlines()[-1])

    def rows() -> Iterator[list[str]]:
        for file in (*setup.logs, Path(generated.file)):
            [earlier], now = (speeds(file, which) for which in checkouts)
            cells = [cell for each in now for cell in (f"{each:,.0f}", f"{each / earlier:.1f}x")]
            yield [load_config(file).name, f"{earlier:,.0f}", *cells]

    header = ["Log", EARLIER, "Now, the same inputs", "Ratio", "Now, default", "Ratio"]
    print_table("The input path, rows/s", header, rows())


def _earlier_checkout(setup: Setup) -> Path:
    (folder := setup.folder / EARLIER).mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", EARLIER])
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    return folder


def _emptied(setup: Setup) -> Path:
    shutil.rmtree(folder := setup.folder / "release-run", ignore_errors=True)
    folder.mkdir()
    return folder


def _defaults(setup: Setup, file: Path) -> Path:
    tree = yaml.safe_load(file.read_text())
    data = {"columns": tree["data"]["columns"]}
    data |= {name: source.path for name, source in load_config(file).sources.items()}
    copy = _emptied(setup) / "config.yaml"
    copy.write_text(yaml.safe_dump(tree | {"data": data}, sort_keys=False))
    return copy


def _times(earlier: float, now: float) -> list[str]:
    return [f"{earlier:.0f}", f"{now:.0f}", f"{earlier / now:.2f}x"]
