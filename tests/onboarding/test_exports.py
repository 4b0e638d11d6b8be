"""Logs as they are really exported, through `init` with no flag."""

import json
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from pipeline.cli.init import init
from pipeline.config import load_config
from pipeline.errors import ConfigError, DataError
from tests.ingestion.harness import HEADER, START, configure, run, write_csv
from tests.leaks import logs

LOG = logs.shown(True, rows=600, items=30, users=40)
EXPECTED = sorted((str(user), str(item), time, label) for user, item, time, label in LOG.rows())


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(table, name="log.csv", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.write_csv(name, **options)


def initialised(log=".", **flags):
    init(log, output=Path("dinflow.yaml"), force=True, **flags)
    return load_config("dinflow.yaml")


def header_only_part():
    save(LOG, "parts/0.csv")
    save(LOG.clear(), "parts/1.csv")


def ids_as_floats():
    save(LOG[:300], "parts/a.csv")
    save(LOG[300:].cast({"user": float, "item": float}), "parts/b.csv")


def ids_as_decimals():
    users = pa.array([Decimal(user) for user in LOG["user"]], pa.decimal128(38, 9))
    pyarrow.parquet.write_table(LOG.to_arrow().set_column(0, "user", users), "log.parquet")


def brackets():
    save(LOG, "logs [1]/a[b].csv")
    return "logs [1]/a[b].csv"


def nested():
    with open("visits.jsonl", "w") as file:
        for (user,), rows in LOG.group_by("user"):
            print(json.dumps({"user": user, "events": rows.drop("user").to_dicts()}), file=file)


def likes_and_dislikes():
    save(LOG.with_columns(answer=2 * pl.col("label") - 1).drop("label"))


def other_names():
    save(LOG.rename({"user": "anonPersonId:token", "item": "StockCode", "time": "when"}))


def many_files():
    for number, part in enumerate(LOG.iter_slices(7)):
        save(part, f"parts/{number}.csv")


@pytest.mark.parametrize(
    "export",
    [
        *(header_only_part, ids_as_floats, ids_as_decimals, brackets, nested),
        *(likes_and_dislikes, other_names, many_files),
    ],
)
def test_it_is_read_as_the_plain_log_is(export):
    log = export() or "."
    initialised(log)  # the second must pass over the first's config
    assert run(initialised(log)).impressions() == EXPECTED


@pytest.mark.parametrize("separator", [",", "::"])
def test_a_log_with_no_header(separator):
    Path("log.dat").write_text(LOG.write_csv(include_header=False).replace(",", separator))
    with pytest.raises(ConfigError, match=r"seems to have no header.* --header"):
        initialised("log.dat")
    assert run(initialised("log.dat", header=",".join(HEADER))).impressions() == EXPECTED


def test_both_spellings_of_an_id_are_refused_unless_the_config_decides():
    ids_as_floats()
    with pytest.raises(DataError, match=r"b\.csv has the \w+ '\d+\.0'.* data\.float_ids"):
        run(configure("parts"))
    assert run(configure("parts", float_ids=False)).summary.users == 80


def test_a_column_in_folder_names():
    for page, rows in (("home", LOG[::2]), ("my%2Fsearch", LOG[1::2])):
        save(rows, f"logs/page={page}/part-0.csv")
    config = initialised()
    assert Path(config.data.impressions.path).name == "logs"
    blocks = run(config).records["train"]
    pages = {pair for b in blocks for pair in zip(b["time"], b["context/page"], strict=True)}
    assert pages == set(zip(LOG["time"][:480], ["home", "my/search"] * 240, strict=True))


def test_a_bad_row_among_many_files_is_found_in_its_own():
    many_files()
    with open("parts/12.csv", "a") as file:
        file.write("1,2,never,0\n")
    run(configure("parts"), summary_dir=Path.cwd())
    assert pl.read_csv("set_aside.csv").rows() == [("parts/12.csv", 9, "unreadable time", "never")]


def test_each_small_file_keeps_its_own_decimal_mark():
    Path("parts").mkdir()
    for name, prices in (("a", ["1,5", "1,250"]), ("b", ["2.5", "1,250"])):
        rows = [(name, n, START + 9000 * n, 1, price) for n, price in enumerate(prices)]
        write_csv(f"parts/{name}.csv", [*HEADER, "price"], rows)
    records = run(configure("parts", {"price": {"of": "context", "type": "number"}})).records
    prices = [
        price for split in records.values() for b in split for price in b.get("context/price", [])
    ]
    assert sorted(prices) == [1.25, 1.5, 2.5, 1250]


def test_roles_and_other_models_scores_are_never_inputs():
    row = pl.int_range(pl.len())
    roles = {"impression_id": row, "request_id": row // 2, "slot": row % 2, "pctr": row.sin()}
    others = {"rival_score": row.cos(), "session_id": row // 9, "tab": row % 3}
    nobody = pl.when(row % 2 == 0).then(-1).otherwise("user")
    save(LOG.with_columns(**roles, **others, sample_weight=1 + row % 2, user=nobody))
    config = initialised()
    assert list(config.features) == ["tab"]
    assert list(config.roles.values())[4:] == [
        *("request_id", "impression_id", "session_id", "sample_weight", "slot", "pctr")
    ]
    assert "-1" in config.data.anonymous


def test_every_kind_of_an_event_stream_feeds_the_histories():
    kind = pl.Series(["view"] * 8 + ["cart", "purchase"]).gather(LOG["time"] % 10)
    save(LOG.drop("label").with_columns(event_type=kind))
    result = run(initialised())
    assert result.summary.events == len(LOG)
    assert {kind for b in result.records["test"] for kind in b["event/kind"]} == set(kind)


def test_a_cart_is_the_label_of_the_view_before_it():
    views = LOG.drop("label").with_columns(event_type=pl.lit("view"))
    carts = logs.later(views[:8], 20_000).with_columns(event_type=pl.Series(["cart", "buy"] * 4))
    save(pl.concat([views, carts]))
    found = run(initialised()).impressions()
    assert [row[:3] for row in found] == [row[:3] for row in EXPECTED]
    assert sorted(time for _, _, time, label in found if label) == LOG["time"][:8].to_list()


def test_where_every_kind_is_a_reaction_the_rarer_ones_are_the_label():
    kind = pl.Series(["clicks"] * 8 + ["carts", "orders"]).gather(LOG["time"] % 10)
    save(LOG.drop("label").with_columns(type=kind))
    assert initialised().data.positive.values == ["carts", "orders"]


def test_a_log_with_no_user_beside_a_table_is_asked_for_one():
    save(LOG.drop("user"))
    save(pl.DataFrame({"item": range(30), "shelf": ["a", "b"] * 15}), "items.csv")
    with pytest.raises(ConfigError, match=r"which column is the user.*log\.csv"):
        initialised()


def test_a_rare_label_leaves_the_clicks_in_the_histories():
    save(LOG.rename({"label": "is_click"}).with_columns(is_like=pl.col("time") % 50 == 0))
    config = initialised(label_column="is_like")
    events = LOG.filter((pl.col("label") == 1) | (pl.col("time") % 50 == 0))
    assert (config.roles["history"], run(config).summary.events) == ("is_click", len(events))


@pytest.mark.parametrize(("users", "events"), [(2, 2000), (4, 200)])
def test_skips_are_events_and_long_histories_are_kept(users, events):
    save(LOG.with_columns(user=pl.int_range(pl.len()) % users))
    data = initialised().data
    assert (len(LOG), data.event_kinds, data.max_events) == (600, True, events)


def test_the_order_of_day_and_month_is_written_down():
    days = pl.Series([f"{day:02}/01/2026" for day in range(1, 21)] * 30)
    save(LOG.with_columns(time=days))
    config = initialised()
    save(LOG.with_columns(time=pl.lit("02/01/2026")))
    assert run(config).summary.first_time == START + 86_400_000


def test_a_row_of_totals_is_no_item_and_long_text_no_feature():
    save(LOG)
    items = {"item": [*map(str, range(30)), "Total"], "shelf": ["a", "b"] * 15 + [""]}
    save(pl.DataFrame(items).with_columns(blurb=pl.col("shelf").str.pad_end(900, "x")), "items.csv")
    config = initialised()
    assert list(config.features) == ["shelf"]
    assert run(config).summary.sources["items"].set_aside == {"row of totals": 1}
