"""From test blocks to TFMA extracts: score, gather each user's impressions, and slice."""

from collections.abc import Iterable, Iterator

import apache_beam as beam
import polars as pl
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.slicer import slicer_lib

from pipeline.components.evaluation.ranking_metrics import CANDIDATE, LIVE, USERS_KEY
from pipeline.components.evaluation.results import OVERALL, UNSEEN
from pipeline.components.evaluation.scoring import (
    record_batches,
    score_records,
    split_batches,
    split_files,
    table_of,
)
from pipeline.components.frames import pack, unpack
from pipeline.config import Config
from pipeline.records import CATALOG, TEST
from serving.saved_model import LoadedModel

_MOST_SLICE_VALUES = 20  # a feature's commonest; the rest are reported together
_HISTORY_SLICES = {0: "0", 4: "1 to 4", 19: "5 to 19"}
_IMPRESSIONS_PER_GROUP = 200_000


@beam.ptransform_fn
def ScoreByUser(
    root: beam.Pipeline,
    config: Config,
    examples_dir: str,
    impressions: int,
    model_dirs: dict[str, str],
    live_trained_until: int | None,
) -> beam.PCollection:
    groups = 1 + impressions // _IMPRESSIONS_PER_GROUP
    scored = (
        root
        | beam.Create(split_files(examples_dir, TEST))
        | beam.ParDo(_Score(config, examples_dir, model_dirs))
    )
    commonest = {}
    if config.gate.slices:
        commonest = beam.pvalue.AsDict(
            scored
            | beam.FlatMap(_value_counts, config)
            | beam.CombinePerKey(sum)
            | beam.MapTuple(lambda key, count: (key[0], (count, key[1])))
            | beam.combiners.Top.LargestPerKey(_MOST_SLICE_VALUES)
        )
    return (
        scored
        | beam.FlatMap(_by_user, groups)
        | beam.GroupByKey()
        | beam.Values()
        | beam.FlatMap(_extracts, config, live_trained_until, commonest)
    )


class _Score(beam.DoFn):
    """Each model reads the raw blocks through its own vocabularies and history cut."""

    def __init__(self, config: Config, examples_dir: str, model_dirs: dict[str, str]) -> None:
        self.examples_dir, self.model_dirs = examples_dir, model_dirs
        self.owners = {name: config.features[name].of for name in config.gate.slices}

    def setup(self) -> None:
        self.models = {name: LoadedModel(path) for name, path in self.model_dirs.items()}
        self.catalog = None
        if fields := [f"catalog/{name}" for name, of in self.owners.items() if of == "item"]:
            pages = split_batches(self.examples_dir, CATALOG)
            self.catalog = pl.concat(table_of(page, ["catalog_item", *fields]) for page in pages)

    def teardown(self) -> None:
        for model in self.models.values():
            model.close()

    def process(self, file: str) -> Iterator[bytes]:
        fields = [f"{of}/{name}" for name, of in self.owners.items() if of != "item"]
        parts = []
        for records in record_batches(file):
            outputs = {name: score_records(model, records) for name, model in self.models.items()}
            scores = {name: output.pop("score") for name, output in outputs.items()}
            table = table_of(records, ["item", "user", "time", "label", *fields])
            parts.append(table.with_columns(**scores, **outputs[CANDIDATE]))
        if parts:
            table = pl.concat(parts)
            if self.catalog is not None:
                table = table.join(
                    self.catalog, left_on="item", right_on="catalog_item", how="left"
                )
            yield pack(table.drop("item"))


def _by_user(packed: bytes, groups: int) -> Iterator[tuple[int, bytes]]:
    for (group,), table in unpack(packed).group_by(pl.col("user").hash().alias("group") % groups):
        yield group, pack(table)


def _feature_values(table: pl.DataFrame, config: Config, name: str) -> pl.DataFrame:
    """The column `value`. An impression comes once for each value of a multi-valued feature."""
    feature = config.features[name]
    value = pl.col(f"{'catalog' if feature.of == 'item' else feature.of}/{name}").fill_null("")
    if not feature.separator:
        return table.with_columns(value=value)
    values = value.str.split(feature.separator).list.eval(pl.element().str.strip_chars())
    return table.with_columns(value=values.list.unique()).explode("value")


def _value_counts(packed: bytes, config: Config) -> Iterator[tuple[tuple[str, str], int]]:
    table = unpack(packed)
    for name in config.gate.slices:
        for value, count in _feature_values(table, config, name)["value"].value_counts().rows():
            yield (name, value), count


def _extracts(
    parts: Iterable[bytes],
    config: Config,
    live_trained_until: int | None,
    commonest: dict[str, list[tuple[int, str]]],
) -> Iterator[tfma.Extracts]:
    table = pl.concat(map(unpack, parts)).with_columns(pl.col("user").rank("dense"))
    for key, rows in _slices(table.with_row_index(), config, live_trained_until, commonest):
        if len(rows):
            yield {
                tfma.SLICE_KEY_TYPES_KEY: slicer_lib.slice_keys_to_numpy_array(
                    [() if key == OVERALL else (key,)]
                ),
                USERS_KEY: rows["user"].to_numpy(),
                tfma.LABELS_KEY: rows["label"].to_numpy(),
                tfma.PREDICTIONS_KEY: {
                    m: rows[m].to_numpy() for m in (CANDIDATE, LIVE) if m in rows
                },
            }


def _slices(
    table: pl.DataFrame,
    config: Config,
    live_trained_until: int | None,
    commonest: dict[str, list[tuple[int, str]]],
) -> Iterator[tuple[tuple[str, str], pl.DataFrame]]:
    yield OVERALL, table
    if live_trained_until is not None:
        yield UNSEEN, table.filter(pl.col("time") > live_trained_until)
    length = pl.lit("20 or more")
    for longest, label in reversed(_HISTORY_SLICES.items()):
        length = pl.when(pl.col("history_length") <= longest).then(pl.lit(label)).otherwise(length)
    labelled = {
        owner: table.with_columns(
            value=pl.when(f"known_{owner}").then(pl.lit("known")).otherwise(pl.lit("new"))
        )
        for owner in ("user", "item")
    }
    labelled["history length"] = table.with_columns(value=length)
    for name, top in commonest.items():
        value, common = pl.col("value"), [value for _, value in top]
        labelled[name] = (
            _feature_values(table, config, name)
            .with_columns(pl.when(value.is_in(common)).then(value).otherwise(pl.lit("(other)")))
            .unique(["index", "value"])
        )
    for name, rows in labelled.items():
        for (value,), group in rows.group_by("value"):
            yield (name, value), group
