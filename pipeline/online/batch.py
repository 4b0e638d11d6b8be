"""`dinflow rank`: each user's best candidates, as a Beam job."""

import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import apache_beam as beam
import numpy as np
import polars as pl

from pipeline.config import Config
from pipeline.errors import DataError
from pipeline.ingestion.reading.rows import column_of
from pipeline.ingestion.scratch import Scratch, load
from pipeline.online.batch_files import Part, spread
from pipeline.online.batch_requests import Asker, Scorer
from pipeline.online.filling import fill
from pipeline.online.settings import open_store, service_settings
from pipeline.registry.versions import Version
from pipeline.runners.checking import new_beam_pipeline
from pipeline.runners.scoring import as_plain_text
from serving.errors import StoreUnavailable
from serving.saved_model import LoadedModel
from serving.signatures import ModelInputs
from serving.store.users import Forgotten

_PAIRS_HELD, _USERS_HELD = 2**20, 1000
_HEADER = b"user,item,rank,score\n"


@dataclass(frozen=True)
class Job:
    config: Config
    version: Version
    time: int
    top: int


def rank_users(job: Job, users: str, candidates: str, output: Path) -> None:
    """The file appears whole. A user's rows are together, best first."""
    config = job.config
    config.pipeline_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="rank-", dir=config.pipeline_dir) as folder:
        parts = spread(config, users, candidates, Scratch(folder))
        if not parts:
            raise DataError(f"No user of {users} has a candidate in {candidates}.")
        fill(config, open_store(config), if_changed=True)
        with new_beam_pipeline(config) as pipeline:
            pipeline | beam.Create(enumerate(parts)) | beam.ParDo(_RankPart(job, Path(folder)))
        for refusal in Path(folder).glob("*.refusal"):
            raise DataError(refusal.read_text("utf-8"))
        draft = output.with_name(f".{output.name}.partial")
        with draft.open("wb") as whole:
            whole.write(_HEADER)
            for number in range(len(parts)):
                with Path(folder, f"{number}.csv").open("rb") as part:
                    shutil.copyfileobj(part, whole)
        draft.replace(output)


class _RankPart(beam.DoFn):
    def __init__(self, job: Job, folder: Path) -> None:
        self.job, self.folder = job, folder

    def setup(self) -> None:
        config, model = self.job.config, LoadedModel(self.job.version.folder)
        inputs = ModelInputs.from_signatures(model.signatures)
        self.scorer = Scorer(model, inputs, service_settings(config), self.job.time)
        self.store, self.forgotten = (
            open_store(config),
            Forgotten(config.name, config.forgotten_file),
        )

    def teardown(self) -> None:
        self.scorer.model.close()

    def process(self, numbered: tuple[int, Part]) -> None:
        number, part = numbered
        draft = self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            with draft.open("wb") as file:
                for best in self.ranked(part):
                    as_plain_text(best).write_csv(file, include_header=False)
        except (DataError, StoreUnavailable) as error:  # as data, since runners rewrite exceptions
            draft.with_suffix(".refusal").write_text(str(error), "utf-8")
        draft.replace(self.folder / f"{number}.csv")

    def ranked(self, part: Part) -> Iterator[pl.DataFrame]:
        users = load(part.users).unique("user", keep="last", maintain_order=True)
        candidates = load(part.candidates)
        keys = [key for key in ("user", "item") if key in candidates]
        candidates = candidates.unique(keys, keep="first").sort(keys)
        if "user" in candidates:
            numbered = candidates.with_row_index()
            spans = numbered.group_by("user").agg(first=pl.min("index"), count=pl.len())
            users = users.join(spans, on="user", maintain_order="left")
        else:
            users = users.with_columns(first=0, count=len(candidates))
        arrays = self.scorer.arrays(candidates)
        held = int(np.clip(_PAIRS_HELD // users["count"].to_numpy().max(initial=1), 1, _USERS_HELD))
        for some in users.iter_slices(held):
            if scored := list(self.scorer.scores(self._askers(some), arrays)):
                yield self._best(scored, candidates["item"])

    def _askers(self, users: pl.DataFrame) -> list[Asker]:
        inputs, askers = self.scorer.inputs, []
        given = {
            name: self.scorer.values(name, users[column_of(name)])
            for name in (*inputs.user_features, *inputs.context_features)
            if column_of(name) in users
        }
        profiles = self.store.read(users["user"].to_list())
        for place, (user, first, count) in enumerate(users.select("user", "first", "count").rows()):
            if user not in self.forgotten:
                profiles[place].features |= {name: values[place] for name, values in given.items()}
                askers.append(Asker(user, profiles[place], slice(first, first + count)))
        return askers

    def _best(self, scored: list[tuple[Asker, np.ndarray]], items: pl.Series) -> pl.DataFrame:
        users, places, ranks, scores = [], [], [], []
        for asker, own in scored:
            order = np.argsort(-own, kind="stable")[: self.job.top]
            users += [asker.user] * len(order)
            places.append(asker.candidates.start + order)
            ranks.append(np.arange(1, len(order) + 1))
            scores.append(own[order])
        best = {"user": users, "item": items.gather(np.concatenate(places))}
        return pl.DataFrame(best | {"rank": np.concatenate(ranks), "score": np.concatenate(scores)})
