"""Each kind of bad input gets a message that names its cause."""

import csv
import gzip

import pytest

from pipeline.config import load_config
from pipeline.errors import ConfigError, DataError
from pipeline.ingestion.probe import probe
from tests.ingestion.harness import HEADER, START, configure, run, write_csv

TOP = b"user,item,time,label,x\n"
ROW = b"u,a,1767225600,1,"
NUMBER, LIST = {"of": "context", "type": "number"}, {"of": "context", "separator": "|"}
REFUSED = {
    "empty": (b"\n", "log.csv is empty"),
    "header alone": (TOP, "log.csv has a header but no rows"),
    "truncated": (gzip.compress(TOP + ROW)[:-9], "log.csv is a truncated or damaged gzip"),
    "parquet": (b"PAR1 and no more", "damaged Parquet"),
    "workbook": (b"PK\x03\x04", "save it as CSV"),
    "latin-1": (TOP + ROW + b"caf\xe9", "not UTF-8 .* data.impressions.encoding"),
    "utf-16": ((TOP + ROW).decode().encode("utf-16-le"), "data.impressions.encoding"),
    "json array": (b'[{"user": 1}]', "Write JSON Lines"),
    "column": (
        b"A title\nuser,item,time,labels\n" + ROW,
        "data.columns.label: .* Did you mean 'labels'.* are user, item, time, labels",
    ),
    "two columns": (b"user,item,time,label,label\n" + ROW, "2 columns named 'label'"),
    "no header": (ROW, "data.impressions.header"),
    "quote": (TOP + ROW + b'"open\n' + ROW + b'"again\n', "line 2: the quote .* never closed"),
    "day or month": (TOP + b"u,a,01/02/2026 10:00,1,", "data.time_format to '%d/%m/%Y %H:%M' or"),
    "yyyymmdd": (TOP + b"u,a,20260102,1,", "data.time_format to '%Y%m%d'"),
    "yyyymmddhh": (TOP + b"u,a,2026010213,1,", "data.time_format to '%Y%m%d%H'"),
    "small time": (TOP + b"u,a,46023.5,1,", "too small to be a Unix time.* data.time_format"),
    "ratings": (TOP + b"u,a,1767225600,4,\n" * 1000, "unreadable label, '4'.* data.positive"),
    "thousands": (TOP + ROW + b'"1,234"', "row 2: x is '1,234'.* data.impressions.decimal", NUMBER),
    "long field": (TOP + ROW + b"x" * 4097, "row 2: x holds 4,097 bytes.* limit is 4,096", LIST),
    "long list": (TOP + ROW + b"x|" * 100 + b"x", "x holds 101 values, and the limit is 100", LIST),
}


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_the_probe_refuses(tmp_path, case):
    content, message, *feature = case
    (tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        probe(configure(str(tmp_path / "log.csv"), dict(zip("x", feature, strict=False))))


@pytest.mark.parametrize(
    ("name", "message"),
    [("*.csv", "matches no file"), ("log.csv", "does not exist"), ("", "holds no data files")],
)
def test_a_path_with_no_files(tmp_path, name, message):
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(DataError, match=f"data.impressions: .*{message}"):
        probe(configure(str(tmp_path / name)))


def test_a_missing_feature_names_every_place_searched(tmp_path):
    log = write_csv(tmp_path / "log.csv", HEADER, [("u", "a", START, 1)])
    items = write_csv(tmp_path / "items.csv", ["item", "category"], [("a", "x")])
    with pytest.raises(DataError, match=r"features.catgory: .*'category'.*items.csv.*log.csv"):
        probe(configure(log, {"catgory": {"of": "item"}}, items=items))


def test_bad_rows_are_listed_and_too_many_stop_the_run(tmp_path):
    rows = [("u", f"i{n}", START + n, 1) for n in range(20)]
    rows[3:3] = [("u", "", START, 1), ("u", "a", "=NOW()", 1), [], ("u", "a", START, 2), ("u", "a")]
    rows += [("u", "a", START, -1), ("u", "a", 10**9, 1)]
    log = write_csv(tmp_path / "log.csv", HEADER, rows)
    message = (
        r"6 of 26 rows .*data.max_bad_share .*'unreadable label' \(2\).* row 8: '2'.*set_aside"
    )
    with pytest.raises(DataError, match=message):
        run(configure(log), chunk=100, summary_dir=tmp_path)
    with open(tmp_path / "set_aside.csv") as file:
        assert list(csv.reader(file))[1:] == [
            [log, "5", "no item", ""],
            [log, "6", "unreadable time", "'=NOW()"],
            [log, "8", "unreadable label", "2"],
            [log, "9", "malformed row", "u,a"],
            [log, "27", "unreadable label", "'-1"],
            [log, "28", "time far outside the log's span", "2001-09-09T01:46:40Z"],
        ]
    source = run(configure(log, max_bad_share=0.3)).summary.sources["impressions"]
    assert (source.rows_read, source.rows_used, sum(source.set_aside.values())) == (26, 20, 6)


@pytest.mark.parametrize("line", ['{"user": "u", "ite', "[1]", "7"])
def test_a_broken_json_line_is_one_bad_row(tmp_path, line):
    good = '{"user": "u", "item": 1, "time": 1767225600, "label": true}'
    (tmp_path / "log").write_text(f"{good}\n{line}\n")
    summary = run(configure(str(tmp_path / "log"), max_bad_share=0.5)).summary
    assert (summary.clicks, summary.sources["impressions"].set_aside) == (1, {"malformed row": 1})


@pytest.mark.parametrize(
    ("item", "message"),
    [("u", r"every row was set aside: excluded period \(1\)"), ("", "no item")],
)
def test_a_log_with_no_usable_row(tmp_path, item, message):
    log = write_csv(tmp_path / "log.csv", HEADER, [("u", item, START, 1)])
    with pytest.raises(DataError, match=message):
        run(configure(log, exclude=[{"start": "2026-01-01", "end": "2026-01-02"}]))


def test_a_json_record_with_other_keys_does_not_vanish(tmp_path):
    good = '{"user": "u", "item": 1, "time": 1767225600, "label": true}'
    (tmp_path / "log").write_text(f'{good}\r{{"other": 1}}\r')
    summary = run(configure(str(tmp_path / "log"), max_bad_share=0.5)).summary
    assert summary.sources["impressions"].set_aside == {"no item": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [("name: a\nname: b", "line 2 repeats the key name"), ("seed: 2026-02-30", "out of range")],
)
def test_a_config_that_yaml_would_misread(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "c.yaml")
