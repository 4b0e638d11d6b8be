import polars as pl
import pytest

from pipeline.config.data import Positive
from pipeline.errors import DataError
from pipeline.ingestion import catalog
from pipeline.ingestion.reading.numbers import decimal_mark, parse_labels, parse_numbers
from tests.ingestion.harness import HEADER, HOUR, START, configure, run, write_csv

LOG = [("u", "a", START, 1), ("u", "b", START + HOUR, 0), ("v", "a", START + 2 * HOUR, 1)]


def test_tables_join_without_multiplying_impressions(tmp_path):
    items = [("a", "old", 1), ("unseen", "x", ""), ("a", "new", 2.5)]
    config = configure(
        write_csv(tmp_path / "log.csv", HEADER, LOG),
        {"shelf": {"of": "item"}, "price": {"of": "item", "type": "number"}, "age": {"of": "user"}},
        items=write_csv(tmp_path / "items.csv", ["item", "shelf", "price"], items),
        users={
            "path": write_csv(tmp_path / "users.csv", ["id", "age"], [("u", 1), ("u", 2)]),
            "columns": {"user": "id"},
        },
    )
    result = run(config)
    assert result.impressions() == LOG
    assert result.catalog("catalog/shelf") == {"a": "new", "b": "", "unseen": "x"}
    assert result.catalog("catalog/price") == {"a": 2.5, "b": None, "unseen": None}
    assert [result.records[split][0]["user/age"] for split in ("train", "test")] == [["2"], [""]]
    summary = result.summary
    assert summary.join_shares == {"items": 2 / 3, "users": 2 / 3}
    assert summary.sources["items"].set_aside == {"repeated key": 1}
    assert summary.splits["validation"].empty_values == {"shelf": 1, "price": 1, "age": 0}
    assert (summary.splits["validation"].new_items, summary.splits["test"].new_users) == (1, 1)


def test_an_item_feature_in_the_log_keeps_its_earliest_value(tmp_path):
    rows = [(f"u{n}", n % 30, START + n * HOUR, 1, f"s{n % 30}" if n else "") for n in range(90)]
    rows.append(("u1", 0, START + 99 * HOUR, 1, "a later one"))
    log = write_csv(tmp_path / "log.csv", [*HEADER, "shelf"], rows)
    result = run(configure(log, {"shelf": {"of": "item"}}), partitions=3)
    assert result.catalog("catalog/shelf") == {str(n): f"s{n}" for n in range(30)}


def test_an_item_feature_that_varies_is_context(tmp_path):
    log = write_csv(tmp_path / "log.csv", [*HEADER, "price"], [(*r, r[2] % 7) for r in LOG])
    with pytest.raises(DataError, match=r"features.price changes .* item 'a' .*`of: context`"):
        run(configure(log, {"price": {"of": "item", "type": "number"}}))


def test_a_block_ends_where_a_user_feature_changes(tmp_path):
    rows = [("u", "a", START + n * HOUR, 1, "gold" if n > 2 else "") for n in range(10)]
    log = write_csv(tmp_path / "log.csv", [*HEADER, "tier"], rows)
    blocks = run(configure(log, {"tier": {"of": "user"}})).records["train"]
    assert [(b["user/tier"], len(b["time"])) for b in blocks] == [([""], 3), (["gold"], 5)]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,234.5", "1,234", "$2.50"], [1234.5, 1234, 2.5]),
        (["1.234,5", "1.234", "0,125"], [1234.5, 1234, 0.125]),
        (["1 234,5", "-1e3", "12 kg"], [1234.5, -1000, None]),
    ],
)
def test_numbers_follow_the_mark_that_their_file_needs(texts, numbers):
    assert parse_numbers(pl.Series(texts), decimal_mark(pl.Series(texts))).to_list() == numbers


@pytest.mark.parametrize(
    ("positive", "labels"),
    [
        (None, [1, None, None, None, None]),
        (Positive(at_least=4), [0, 0, 1, None, None]),
        (Positive(values=["buy", "4"]), [0, 0, 1, 1, None]),
    ],
)
def test_labels(positive, labels):
    texts = pl.Series(["1", "3,5", "4.0", "Buy", None])
    assert parse_labels(texts, positive, None).to_list() == labels


def test_pages_hold_what_transform_learns_however_few_the_items(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "_PAGE_BYTES", 500)
    rows = [(f"u{n % 250}", f"i{n % 2}", START + n * HOUR, n % 3 % 2, n / 7) for n in range(1000)]
    log = write_csv(tmp_path / "log.csv", [*HEADER, "depth"], rows)
    result = run(configure(log, {"depth": {"of": "context", "type": "number"}}), partitions=3)
    pages = result.records["catalog"]
    users, depths = (
        {v: n for p in pages for v, n in zip(p[f"token/{name}"], p[f"count/{name}"], strict=True)}
        for name in ("user", "depth")
    )
    assert len(pages) > 10
    assert result.catalog("catalog_shown") == {"i0": 450, "i1": 450}
    assert users == {f"u{n}": 4 if n < 150 else 3 for n in range(250)}
    assert sorted(map(float, depths)) == pytest.approx([n / 7 for n in range(900)], rel=2e-5)
