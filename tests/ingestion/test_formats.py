"""Files as people save them give the same summary and records as the clean file."""

import bz2
import gzip
import json
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.ingestion.harness import HEADER, START, configure, run, write_csv

IDS = ["007", "7", "1e5", "NA", "1234567890123456789", "商品", "a,b", "two\nlines", '5" disk', "-1"]
COLUMNS = [*HEADER, "unit_price", "tags"]
ROWS = [
    (
        IDS[n % 3],
        IDS[n % 10],
        START + n * 36_061_000,
        n % 2,
        n * 1.25 if n % 7 else None,
        f't"{n}|x',
    )
    for n in range(40)
]
FEATURES = {
    "unit_price": {"of": "context", "type": "number"},
    "tags": {"of": "context", "separator": "|"},
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "log.csv"
    return run(configure(write_csv(path, COLUMNS, ROWS), FEATURES))


def changed(index, change):
    return [(*row[:index], change(row[index]), *row[index + 1 :]) for row in ROWS]


def moment(time, zone=UTC):
    return datetime.fromtimestamp(time / 1000, zone)


def test_values_survive(clean):
    assert clean.impressions() == sorted(row[:4] for row in ROWS)
    block = clean.records["train"][0]
    assert block["context/unit_price"][:2] == [None, 3.75]
    assert block["context/tags"][:2] == ['t"0|x', 't"3|x']


SAVED = {
    "semicolons": lambda p: write_csv(p, COLUMNS, ROWS, delimiter=";"),
    "tabs": lambda p: write_csv(p, COLUMNS, ROWS, delimiter="\t", lineterminator="\n"),
    "all quoted": lambda p: write_csv(p, COLUMNS, ROWS, quoting=1),
    "decimal commas": lambda p: write_csv(
        p, COLUMNS, changed(4, lambda v: str(v).replace(".", ",")), delimiter=";"
    ),
    "NULL": lambda p: write_csv(p, COLUMNS, changed(4, lambda v: v or "NULL")),
    "inf": lambda p: write_csv(p, COLUMNS, changed(4, lambda v: v or "inf")),
    "title": lambda p: write_csv(p, ["Clicks, by user"], [[], COLUMNS, *ROWS]),
    "blank rows": lambda p: write_csv(p, COLUMNS, [[], *ROWS[:9], [""] * 6, [" "], *ROWS[9:], []]),
    "headers": lambda p: write_csv(
        p, ["USER", " Item ", "Time", "label", "Unit Price", "tags"], ROWS
    ),
    "column order": lambda p: write_csv(p, COLUMNS[::-1], [row[::-1] for row in ROWS]),
    "float labels": lambda p: write_csv(p, COLUMNS, changed(3, float)),
    "true and false": lambda p: write_csv(p, COLUMNS, changed(3, bool)),
    "yes and no": lambda p: write_csv(p, COLUMNS, changed(3, ["no", "YES"].__getitem__)),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_delimited_forms(tmp_path, clean, save):
    assert run(configure(save(tmp_path / "log.csv"), FEATURES)) == clean


def test_chunks_may_end_inside_quotes(tmp_path, clean):
    config = configure(write_csv(tmp_path / "log.csv", COLUMNS, ROWS), FEATURES)
    assert run(config, chunk=250) == clean


PACKED = {
    "bom": (lambda data: b"\xef\xbb\xbf" + data, {}),
    "gzip": (lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]), {}),
    "bz2": (bz2.compress, {}),
    "zstd": (lambda data: pa.compress(data, "zstd", asbytes=True), {}),
    "utf-16": (lambda data: data.decode().encode("utf-16"), {"encoding": "utf-16"}),
    "no header": (lambda data: data.split(b"\n", 1)[1], {"header": COLUMNS}),
}


@pytest.mark.parametrize(("pack", "source"), PACKED.values(), ids=PACKED)
def test_packed_forms(tmp_path, clean, pack, source):
    path = tmp_path / "log [1].csv"
    write_csv(path, COLUMNS, ROWS)
    path.write_bytes(pack(path.read_bytes()))
    assert run(configure({"path": str(path), **source}, FEATURES)) == clean


CHINA = timezone(timedelta(hours=8))
TIMES = {
    "seconds": (lambda t: t // 1000, {}),
    "float seconds": (lambda t: t / 1000, {}),
    "microseconds": (lambda t: t * 1000, {}),
    "nanoseconds": (lambda t: t * 10**6 + 999_999, {}),
    "zulu": (lambda t: f"{moment(t):%Y-%m-%dT%H:%M:%S.000Z}", {}),
    "offset": (lambda t: moment(t, CHINA).isoformat(), {}),
    "local": (lambda t: f"{moment(t, CHINA):%Y/%m/%d %H:%M:%S}", {"time_zone": "Asia/Shanghai"}),
    "month name": (lambda t: f"{moment(t):%b %d, %Y %I:%M:%S %p}", {}),
    "plainly day-first": (lambda t: f"{moment(t):%d.%m.%Y %H:%M:%S}", {}),
    "pattern": (lambda t: f"{moment(t):%Y%m%d%H%M%S}", {"time_format": "%Y%m%d%H%M%S"}),
}


@pytest.mark.parametrize(("spell", "data"), TIMES.values(), ids=TIMES)
def test_time_spellings(tmp_path, clean, spell, data):
    path = write_csv(tmp_path / "log.csv", COLUMNS, changed(2, spell))
    assert run(configure(path, FEATURES, **data)).records == clean.records


@pytest.mark.parametrize("dump", [json.dumps, repr])
@pytest.mark.parametrize("tags", [str, lambda tags: tags.split("|")])
def test_json_lines(tmp_path, clean, dump, tags):
    records = [dict(zip(COLUMNS, row, strict=True)) for row in changed(5, tags)]
    for record in records:
        record["item"] = int(record["item"]) if record["item"] in IDS[1:5:3] else record["item"]
    (tmp_path / "log").write_text("\n\n".join(map(dump, records)))
    assert run(configure(str(tmp_path / "log"), FEATURES)) == clean


def test_a_partitioned_folder_of_parquet_and_csv(tmp_path, clean):
    for name in ("day=1", "day=2", "_temporary"):
        (tmp_path / name).mkdir()
    for name in ("_SUCCESS", "day=1/.part.crc", "_temporary/part.csv"):
        (tmp_path / name).write_text("ignored")
    frame = pl.DataFrame(ROWS[:25], COLUMNS, orient="row").with_columns(
        pl.col("time").cast(pl.Datetime("ms", "UTC")).dt.cast_time_unit("us"),
        pl.col("label").cast(bool),
        pl.col("tags").str.split("|"),
    )
    pyarrow.parquet.write_table(frame.to_arrow(), tmp_path / "day=1/part")
    write_csv(tmp_path / "day=2/part.csv", COLUMNS, ROWS[25:])
    for path in (tmp_path, tmp_path / "day=*"):
        assert run(configure(str(path), FEATURES)).records == clean.records


@pytest.mark.parametrize("ids", [[7, 1234567890123456789], [7.0, 2.0**52]])
def test_a_parquet_number_joins_the_same_id_in_csv(tmp_path, ids):
    pyarrow.parquet.write_table(pa.table({"item": ids, "shelf": ["a", "b"]}), tmp_path / "items")
    rows = [("u", item, START, 1) for item in ("7", "007", int(ids[1]))]
    log = write_csv(tmp_path / "log.csv", HEADER, rows)
    result = run(configure(log, {"shelf": {"of": "item"}}, items=str(tmp_path / "items")))
    assert result.catalog("catalog/shelf") == {"7": "a", "007": "", str(int(ids[1])): "b"}
