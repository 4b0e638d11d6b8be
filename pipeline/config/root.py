"""The whole config, and the rules that span its sections."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationError, model_validator

from pipeline.config.cluster import Cluster, Storage
from pipeline.config.data import Data, Source
from pipeline.config.features import MAX_FEATURES, Feature, check_feature_name
from pipeline.config.labels import Label, labels_of
from pipeline.config.model import Model, Training, Tuning
from pipeline.config.objectives import MAX_OBJECTIVES, Objective, ObjectiveName
from pipeline.config.online import Online
from pipeline.config.operations import Beam, Gate, Retention
from pipeline.config.values import Section

FeatureName = Annotated[str, AfterValidator(check_feature_name)]
# Tuning happens after Transform, which these have already shaped.
_NOT_TUNABLE = {"model.min_count", "model.paper", "training.warm_start", "training.device"}
_NOT_TUNABLE |= {"training.learn_validation"}  # which validation cannot judge
_NEVER_INPUTS = ("history", "request", "impression", "weight", "position", "baseline")


class Config(Section):
    """One pipeline."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=60)
    """The pipeline's and the served model's name."""
    workdir: str = "runs"
    """Holds artifacts and reports. Served versions go to `<workdir>/serving/<name>/<version>/`."""
    seed: int = Field(1, ge=0, lt=2**31)
    """Seeds sampling, shuffling and the initial weights."""
    data: Data
    objectives: dict[ObjectiveName, Objective] = Field({}, max_length=MAX_OBJECTIVES)
    features: dict[FeatureName, Feature] = Field({}, max_length=MAX_FEATURES)
    """The columns that the model uses, besides the ids."""
    model: Model = Model()
    training: Training = Training()
    tuning: Tuning | None = None
    gate: Gate = Gate()
    online: Online = Online()
    retention: Retention = Retention()
    beam: Beam = Beam()
    storage: Storage = Storage()
    cluster: Cluster = Cluster()
    _file: Path | None = PrivateAttr(None)

    @property
    def file(self) -> Path | None:
        """The file that it was loaded from."""
        return self._file

    def loaded_from(self, file: Path | None) -> Self:
        copy = self.model_copy()
        copy._file = file
        return copy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and dict(self) == dict(other)

    @property
    def serving_dir(self) -> Path:
        return Path(self.workdir, "serving", self.name)

    @property
    def pipeline_dir(self) -> Path:
        """Artifacts, metadata, logs and reports."""
        return Path(self.workdir, "pipelines", self.name)

    @property
    def journal_dir(self) -> Path:
        """The service's log."""
        return self.pipeline_dir / "served" / "journal"

    @property
    def forgotten_file(self) -> Path:
        return self.serving_dir.with_name(f".{self.name}.forgotten")

    @property
    def labels(self) -> list[Label]:
        return labels_of(self.objectives)

    def output_of(self, objective: str) -> str:
        """The served output that holds its probability."""
        return f"score/{objective}" if len(self.objectives) > 1 else "score"

    @property
    def predicts_one_logit(self) -> bool:
        """So that a shift of that logit can undo `training.keep_negatives`."""
        return len(self.labels) == 1 and not self.data.columns.position

    @property
    def roles(self) -> dict[str, str]:
        """The column of each role that has one."""
        roles = dict(self.data.columns)
        for label, objective in zip(self.labels, self.objectives.values(), strict=False):
            roles[label.key] = objective.column
        return {role: column for role, column in roles.items() if column}

    @property
    def sources(self) -> dict[str, Source]:
        """Each log and table, by name."""
        sources = {n: getattr(self.data, n) for n in ("impressions", "behaviors", "items", "users")}
        sources |= {x.source: self.objectives[x.name].events for x in self.labels if x.source}
        return {name: source for name, source in sources.items() if source}

    def key_of(self, source: str) -> str:
        """Where the config names a source."""
        of_outcomes = {label.source: f"objectives.{label.name}.events" for label in self.labels}
        return of_outcomes.get(source, f"data.{source}")

    @property
    def source_paths(self) -> dict[str, str]:
        """By key, as `changed` takes them."""
        return {f"{self.key_of(name)}.path": source.path for name, source in self.sources.items()}

    def features_of(self, owner: Literal["item", "user", "context"]) -> dict[str, Feature]:
        return {name: feature for name, feature in self.features.items() if feature.of == owner}

    @property
    def history_features(self) -> list[str]:
        """The item fields that describe an event."""
        described = [name for name, feature in self.features.items() if feature.describes_events]
        if self.data.events_have_item:
            return ["item", *described]
        return [name for name in described if name not in self.vectors]

    @property
    def event_fields(self) -> list[str]:
        """The text that records and requests hold for each event, beside its time."""
        content = ["item"] if self.data.events_have_item else self.history_features
        return [*content, "kind"] if self.data.event_kinds else content

    @property
    def events_read(self) -> int:
        """How far back in a history the model can reach."""
        model = self.model
        if model.kind in ("base", "din") and not (model.counts or model.similar_events):
            return min(self.data.max_events, model.history_length)
        return self.data.max_events

    @property
    def uses_item_record(self) -> bool:
        """A sampled negative is never its item's first row, so a record would give it away."""
        return self.model.item_record and not self.data.negatives

    @property
    def slice_columns(self) -> list[str]:
        """The columns that are read only to report metrics by."""
        return [name for name in self.gate.slices if name not in self.features]

    @property
    def categories(self) -> list[str]:
        """The embedded fields, besides the two ids."""
        names = [name for name, feature in self.features.items() if feature.is_category]
        return [*names, "kind"] if self.data.event_kinds else names

    @property
    def vectors(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature.is_vector]

    def embedding_size(self, name: str) -> int:
        feature = self.features.get(name)
        return (feature and feature.embedding) or self.model.embedding

    @property
    def event_width(self) -> int:
        return sum(map(self.embedding_size, self.history_features))

    def changed(self, settings: dict[str, Any]) -> Self:
        """A validated copy with keys such as `model.kind` replaced."""
        tree = self.model_dump(mode="json", exclude_unset=True)
        for key, value in settings.items():
            *sections, last = key.split(".")
            branch = tree
            for section in sections:
                branch = branch.setdefault(section, {})
            branch[last] = value
        return self.model_validate(tree).loaded_from(self.file)

    @model_validator(mode="after")
    def _has_one_label(self) -> Self:
        data = self.data
        if self.objectives and data.columns.label:
            raise ValueError("objectives takes the place of data.columns.label; remove one")
        if not (self.objectives or data.columns.label or data.negatives):
            raise ValueError(
                "data: name the click column in columns.label or a table of clicks in objectives. "
                "For a log of positives only, set negatives (4, say)"
            )
        if data.positive and "label" not in self.roles:
            raise ValueError("data: positive needs columns.label, the column whose values it tests")
        return self

    @model_validator(mode="after")
    def _objectives_fit(self) -> Self:
        names = list(self.objectives)
        for place, (name, objective) in enumerate(self.objectives.items()):
            if objective.after is not None and objective.after not in names[:place]:
                raise ValueError(
                    f"objectives.{name}.after: {objective.after!r} is not an objective above it"
                )
            if len(names) == 1 and objective.weight != 1:
                raise ValueError(f"objectives.{name}.weight has no use with one objective")
        if self.online.log and (self.data.negatives or self.data.columns.history):
            raise ValueError(
                "online.log cannot join a log with data.negatives or data.columns.history, "
                "whose rows mean something else than the service's"
            )
        if "shown" in names:
            raise ValueError("objectives: the name shown is taken by the service's events")
        for name in self.gate.tolerances.keys() - set(names[1:]):
            raise ValueError(f"gate.tolerances: {name!r} is not one of the further objectives")
        return self

    @model_validator(mode="after")
    def _features_fit(self) -> Self:
        roles, never = self.roles, [*(label.key for label in self.labels), *_NEVER_INPUTS]
        for name in set(self.vectors) & set(self.gate.slices):
            raise ValueError(f"gate.slices: {name} is a vector, which has no values to slice by")
        for name, feature in self.features.items():
            for role in never:
                column = roles.get(role, "")
                if (feature.column or name).casefold() == column.casefold():
                    raise ValueError(f"features.{name} is the {role}, which would leak; remove it")
        if not self.history_features:
            raise ValueError(
                "data.behaviors has no item id, so name at least one of its columns in features, "
                "with `of: item`"
            )
        if self.gate.beat_baseline and not self.data.columns.baseline:
            raise ValueError("gate.beat_baseline needs data.columns.baseline, your model's score")
        for role, source in self.sources.items():
            for name in source.columns.keys() - {*dict(self.data.columns), *self.features}:
                raise ValueError(
                    f"{self.key_of(role)}.columns: {name!r} is not a role or a feature"
                )
        return self

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.model.kind in ("dsin", "bst") and self.event_width % self.model.heads:
            parts = " + ".join(f"{n} {self.embedding_size(n)}" for n in self.history_features)
            raise ValueError(
                f"model.heads: {self.model.heads} does not divide the width of an event, "
                f"{self.event_width} ({parts}); change the heads or an embedding size"
            )
        return self

    @model_validator(mode="after")
    def _space_is_valid(self) -> Self:
        for key, values in (self.tuning.space if self.tuning else {}).items():
            if key in _NOT_TUNABLE or not key.startswith(("model.", "training.")):
                raise ValueError(f"tuning.space: {key!r} cannot be tuned")
            for value in values:
                try:
                    self.changed({"tuning": None, key: value})
                except ValidationError as error:
                    reason = error.errors()[0]["msg"].removeprefix("Value error, ")
                    raise ValueError(f"tuning.space: {key} is {value!r}: {reason}") from None
        return self
