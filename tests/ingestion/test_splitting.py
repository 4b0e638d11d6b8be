"""A large file, read in spans by several workers, gives what it gives when read whole."""

import gzip

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.ingestion.probe import make_plan
from pipeline.ingestion.reading import splitting
from pipeline.ingestion.reading.groups import typed_chunks
from tests.ingestion.harness import START, configure

ROWS = pl.DataFrame(
    {
        "user": [f"ü{n % 37}" for n in range(2000)],
        "item": [f'i{n % 53}, "new"' if n % 9 else "i" for n in range(2000)],
        "time": [str(START + n * 999) if n % 400 != 399 else "never" for n in range(2000)],
        "label": [n % 3 % 2 for n in range(2000)],
    }
)
CSV = ROWS.write_csv()
LINES = CSV.splitlines(keepends=True)
LONG_FIELD = 'u,"' + "a,b,c,d\n" * 500 + f'",{START},1\n'
# Its first quote is a plain character, so an even count does not mean that the line is closed.
ODD_QUOTES = LONG_FIELD.replace("u,", 'u",')
TEXTS = {
    "plain": (CSV, True),
    "windows": ("\ufeffClicks\n\n" + CSV.replace("\n", "\r\n").rstrip(), True),
    "all quoted": ("\ufeff" + ROWS.write_csv(quote_style="always", separator="|"), True),
    "blank and short rows": ("".join([*LINES[:900], "\n", "u,i\n", *LINES[900:]]), True),
    "a late line break in a field": ("".join([*LINES[:1200], LONG_FIELD, *LINES[1200:]]), True),
    "odd quotes": ("".join([*LINES[:1200], ODD_QUOTES, *LINES[1200:]]), True),
    "tabs": (ROWS.write_csv(separator="\t"), True),
    "json": (ROWS.write_ndjson(), True),
    "old mac": (CSV.replace("\n", "\r"), False),
}


def read(groups, config):
    parts = [typed for group in groups for typed in typed_chunks(group, config, 2**20)]
    return [pl.concat(tables) for tables in zip(*parts, strict=True)]


def check(file, is_split, monkeypatch):
    monkeypatch.setattr(splitting, "_SPAN_BYTES", 3000)
    config = configure(str(file))
    [group] = make_plan(config).groups
    spans = list(splitting.split_large(group))
    assert len(spans) > 4 if is_split else spans == [group]
    whole = read([group], config)
    assert len(whole[0]) >= 1995
    assert len(whole[1]) >= 5
    for found, expected in zip(read(spans, config), whole, strict=True):
        assert_frame_equal(found, expected, check_row_order=False)


@pytest.mark.parametrize("name", TEXTS)
def test_text(tmp_path, monkeypatch, name):
    text, is_split = TEXTS[name]
    (tmp_path / "log").write_bytes(text.encode())
    check(tmp_path / "log", is_split, monkeypatch)


def test_compressed_text_stays_whole(tmp_path, monkeypatch):
    (tmp_path / "log.gz").write_bytes(gzip.compress(CSV.encode()))
    check(tmp_path / "log.gz", False, monkeypatch)


def test_parquet(tmp_path, monkeypatch):
    ROWS.write_parquet(tmp_path / "log", row_group_size=90)
    check(tmp_path / "log", True, monkeypatch)
