from pathlib import Path

import pytest
import yaml

from pipeline.cli.init import init
from pipeline.config import load_config
from pipeline.errors import ConfigError, DataError
from pipeline.onboarding.presets import preset_names
from pipeline.onboarding.writing import comment, inline
from tests.ingestion.harness import HEADER, START, run, write_csv
from tests.onboarding.layouts import LAYOUTS

REAL = Path(__file__).parents[3] / "shared/data"
needs_real = pytest.mark.skipif(
    not REAL.exists(), reason="the real logs are not beside the checkout"
)


def initialised(folder, log, **flags):
    init(str(log), output=folder / "configs/c.yaml", **flags)
    return load_config(folder / "configs/c.yaml")


def assert_trainable(config):
    result = run(config)
    assert all(0 < s.clicks < s.impressions for s in result.summary.splits.values())
    assert set(result.summary.join_shares.values()) <= {1.0}
    test = result.summary.splits["test"]
    assert max(test.empty_histories, *test.empty_values.values()) < test.impressions / 2
    return result


@pytest.mark.parametrize("preset", preset_names())
def test_each_preset_reads_its_layout(tmp_path, preset):
    LAYOUTS[preset](tmp_path / "my data")
    result = assert_trainable(initialised(tmp_path, tmp_path / "my data", preset=preset))
    if preset.startswith("amazon"):
        field = "catalog/category" if preset == "amazon" else "catalog/categories"
        assert result.catalog(field)["0000000007"] == "Electronics|Shelf, 1"
    if preset == "alimama":
        assert result.summary.sources["behaviors"].set_aside["repeat"] >= 50
    if preset == "taobao":
        assert result.summary.skipped_rows == 3


@pytest.mark.parametrize(
    ("layout", "features"),
    [
        ("kuairand", {"author_id", "video_duration", "tag", "user_active_degree", "tab"}),
        ("movielens", {"genres"}),
        ("amazon", {"brand", "category"}),
    ],
)
def test_a_folder_is_sorted_into_log_and_tables(tmp_path, layout, features):
    LAYOUTS[layout](tmp_path / "set")
    (tmp_path / "set/README.txt").write_text("user,item,time\n")
    config = initialised(tmp_path, tmp_path / "set", label_column="none" * (layout == "amazon"))
    assert set(config.features) == features
    assert_trainable(config)


def test_behaviours_with_no_item_id_are_matched_to_item_features(tmp_path):
    LAYOUTS["alimama"](tmp_path / "set")
    config = initialised(tmp_path, tmp_path / "set", behaviors=f"{tmp_path}/set/behavior_log.csv")
    assert config.event_fields == ["cate_id", "brand"]
    assert "nonclk" not in config.features
    assert_trainable(config)


def test_columns_that_give_the_label_away_are_left_out_whatever_their_names(tmp_path):
    rows = [
        (
            n % 41,
            n % 37,
            START + n,
            y,
            y * 900 + n % 999,
            y * (n % 7 == 0),
            n % 5,
            n % 37 % 4,
            n % 41 % 3,
        )
        for n in range(2000)
        for y in [int(n % 3 == 0)]
    ]
    log = write_csv(tmp_path / "log.csv", [*HEADER, "a", "b", "tab", "shelf", "tier"], rows)
    owners = {name: f.of for name, f in initialised(tmp_path, log).features.items()}
    assert owners == {"tab": "context", "shelf": "item", "tier": "user"}
    text = (tmp_path / "configs/c.yaml").read_text()
    assert "Left out a: it gives the label away (alone" in text
    assert "Left out b: it gives the label away (100% of the rows" in text


def test_odd_column_names_become_valid_features(tmp_path):
    names = ["no", "score", "价格", "a: b #c", "2nd"]
    rows = [(n % 3, n % 4, START + n, n % 2, *[f"v{n % 5}"] * 5) for n in range(50)]
    config = initialised(tmp_path, write_csv(tmp_path / "log.csv", HEADER + names, rows))
    assert [f.column or name for name, f in config.features.items()] == names


@pytest.mark.parametrize(
    "text", ["no", "007", "1e5", "null", "*.csv", "a\nb: c", "{x}", "\u2028", "a,b"]
)
def test_text_stays_text_in_yaml(text):
    assert yaml.safe_load(f"{comment(text)}\nkey: {inline({text: [text]})}") == {
        "key": {text: [text]}
    }


@pytest.mark.parametrize(
    ("header", "flags", "message"),
    [
        (["who", "item", "time", "label"], {}, "--user-column.* are who, item, time, label"),
        (["user", "item", "time", "hit"], {}, "whether the label is hit.* --label-column"),
        (HEADER, {"item_column": "sku"}, "no column 'sku'.* --item-column"),
        (HEADER, {"preset": "netflix"}, "the presets are alimama, amazon"),
        (HEADER, {"preset": "movielens"}, "needs ratings.csv"),
    ],
)
def test_what_cannot_be_guessed_names_the_flag(tmp_path, header, flags, message):
    log = write_csv(tmp_path / "log.csv", header, [("u", "a", START + n, n) for n in (0, 1)])
    with pytest.raises(ConfigError, match=message):
        initialised(tmp_path, log, **flags)
    assert not (tmp_path / "configs").exists()


def test_a_config_is_replaced_only_with_force(tmp_path):
    log = write_csv(tmp_path / "log.csv", ["who", *HEADER], [("w", "u", "a", START, 1)])
    initialised(tmp_path, log)
    with pytest.raises(ConfigError, match="--force"):
        initialised(tmp_path, log)
    assert initialised(tmp_path, log, force=True, user_column="Who").data.columns.user == "who"


def test_an_ambiguous_date_leaves_a_config_to_edit(tmp_path):
    log = write_csv(tmp_path / "log.csv", HEADER, [("u", "a", "01/02/2026", 1)])
    with pytest.raises(DataError, match=r"c.yaml, which needs an edit.* data.time_format"):
        initialised(tmp_path, log)


@needs_real
def test_the_real_kuairand_folder(tmp_path):
    config = initialised(tmp_path, REAL / "kuairand-pure")
    assert list(config.data.columns.model_dump().values())[:4] == [
        "user_id",
        "video_id",
        "time_ms",
        "is_click",
    ]
    assert set(config.features_of("context")) == {"tab"}
    assert config.features["tag"].separator == ","
    assert config.features["fans_user_num_range"].separator is None
    assert not {"play_time_ms", "long_view", "is_like", "date"} & set(config.features)


@needs_real
def test_the_real_movielens_folder(tmp_path):
    config = initialised(tmp_path, REAL / "ml-latest-small")
    assert (config.data.positive.at_least, list(config.features)) == (4, ["genres"])
    assert assert_trainable(config).summary.impressions == 100_004


def test_a_value_is_not_taken_for_the_header(tmp_path):
    rows = [(n % 3, n % 4, START + n, ["view", "click"][n % 2]) for n in range(9)]
    log = write_csv(tmp_path / "log.csv", ["userId", "itemId", "eventTime", "eventType"], rows)
    assert initialised(tmp_path, log).data.positive.values == ["click"]
