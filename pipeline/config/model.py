"""The `model`, `training` and `tuning` sections."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from pipeline.config.values import Section

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], Field(min_length=1)]

# Where the papers differ from the defaults.
_NO_ADDITIONS = {
    "event_age": False,
    "match": False,
    "counts": False,
    "similar_events": 0,
    "item_record": False,
}
_PAPERS: dict[str, dict[str, Any]] = {
    "base": {"activation": "prelu", "pooling": "sum"},
    "din": {"activation": "dice", "softmax": False},
    "dsin": {"activation": "relu", "session_activation": "bilinear"},
    "dien": {"activation": "dice"},
    "bst": {"activation": "prelu"},
}
_OWN_DEFAULTS: dict[str, dict[str, Any]] = {"bst": {"history_length": 20}}
_LONGEST_FOR_BST = 200  # its memory grows with the square
BUILT_IN_KINDS = tuple(_PAPERS)


def _check_kind(kind: str) -> str:
    parts = kind.split(".")
    if kind in BUILT_IN_KINDS or (len(parts) > 1 and all(map(str.isidentifier, parts))):
        return kind
    raise ValueError(
        f"expected {', '.join(BUILT_IN_KINDS)}, or a class such as my_package.MyInterest"
    )


class Model(Section):
    """The architecture."""

    kind: Annotated[str, AfterValidator(_check_kind)] = "dsin"
    """Which model to train: `base`, `din`, `dsin`, `dien`, `bst` or [your own](your-model.md)."""
    settings: dict[str, JsonValue] = {}
    """The settings of a class of your own."""
    paper: bool = False
    """Takes the paper's architecture for every key that is not set."""
    embedding: int = Field(16, ge=1, le=1024)
    """The embedding size of the ids, and of features that set none."""
    user_id: bool = True
    """Whether the user's id has an embedding."""
    min_count: int = Field(2, ge=1)
    """The frequency filter: an id or a category that fewer users have met is unknown."""
    mlp: Widths = (200, 80)
    """The widths of the final MLP."""
    experts: int = Field(4, ge=1, le=32)
    """With several objectives: the shared experts, each half as wide as the MLP's first layer."""
    activation: Literal["relu", "prelu", "dice"] = "dice"
    """The activation of the final MLP and of the attention MLP."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout after each layer of the final MLP."""
    event_age: bool = True
    """DIN, DSIN and DIEN: lets attention depend on how long ago each event or session was."""
    match: bool = True
    """Also gives the final MLP the product of each interest and the candidate."""
    counts: bool = True
    """Gives the final MLP the number and recency of events that are like the candidate."""
    similar_events: int = Field(24, ge=0, le=500)
    """How many events of the candidate's category it attends to, however old they are."""
    item_record: bool = True
    """Gives it each item's click rate, impressions and age, unless negatives are sampled."""
    history_length: int = Field(50, ge=1, le=5000)
    """How many of the newest events all but DSIN attend to. For BST, by default 20."""
    pooling: Literal["sum", "mean"] = "sum"
    """Base: how the history is pooled."""
    attention: Widths = (36,)
    """DIN: the widths of the attention MLP."""
    softmax: bool = False
    """DIN: normalises the attention weights."""
    sessions: int = Field(5, ge=1, le=50)
    """DSIN: how many of the newest sessions it reads."""
    session_length: int = Field(10, ge=1, le=200)
    """DSIN: how many of each session's newest events it reads."""
    encoding: Literal["bias", "position"] = "bias"
    """DSIN: learned bias encoding, or sinusoidal position encoding."""
    heads: int = Field(8, ge=1)
    """DSIN and BST: self-attention heads. They must divide the width of an event."""
    lstm_layers: int = Field(1, ge=0, le=8)
    """DSIN: Bi-LSTM layers; 0 leaves the Bi-LSTM and its activation unit out."""
    session_activation: Literal["bilinear", "mlp"] = "bilinear"
    """DSIN: the form of the activation units."""

    @property
    def min_requests(self) -> int:
        """The filter for users. By default all pass, since coming back follows from clicks."""
        return max(1, self.min_count - 1)

    @property
    def is_built_in(self) -> bool:
        return self.kind in BUILT_IN_KINDS

    @model_validator(mode="after")
    def _settings_have_a_class(self) -> Self:
        if self.settings and self.is_built_in:
            raise ValueError(f"{self.kind} takes no `settings`; its keys go directly under model")
        return self

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.kind == "bst" and self.history_length > _LONGEST_FOR_BST:
            raise ValueError(
                f"bst takes a history_length of at most {_LONGEST_FOR_BST}; "
                "counts and similar_events reach older events"
            )
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _defaults_of_the_kind(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        model = validate(value)
        if not isinstance(value, dict):
            return model
        of_paper = _NO_ADDITIONS | _PAPERS.get(model.kind, {}) if model.paper else {}
        exact = validate(_OWN_DEFAULTS.get(model.kind, {}) | of_paper | value)
        # Still unset, so that a copy of another kind takes its own values.
        exact.model_fields_set.intersection_update(value)
        return exact


class Training(Section):
    """How the model is fitted."""

    epochs: int = Field(10, ge=1)
    """The most passes over the training split."""
    patience: int = Field(1, ge=1)
    """Stops after this many epochs with no gain on the validation split."""
    batch_size: int | None = Field(None, ge=2)
    """Impressions in a batch. By default it grows with the training split."""
    learning_rate: float = Field(0.003, gt=0)
    """Adam's rate, for the dense weights."""
    embedding_learning_rate: float = Field(0.1, gt=0)
    """Adagrad's rate, for the embeddings."""
    regularization: float = Field(0.0, ge=0)
    """The lambda of mini-batch-aware regularisation."""
    id_dropout: float = Field(0.1, ge=0, lt=1)
    """How often an id is replaced by unknown, which trains the unknown rows."""
    id_memory: float = Field(0.0, ge=0, le=1)
    """The share of what the ids' embeddings have learned that each further epoch starts with."""
    newest_last: bool = True
    """Shuffles each epoch so that it leans from older to newer impressions."""
    weight_averaging: bool = True
    """Validates and exports a moving average of the dense weights."""
    keep_negatives: float = Field(1.0, gt=0, le=1)
    """The share of unclicked impressions trained on in each epoch. Scores are corrected for it."""
    calibrate: bool = True
    """Fits a scale and a shift of the logit on the validation split."""
    learn_validation: bool = True
    """Ends with a pass over the validation split, once that has chosen the epoch."""
    warm_start: bool = True
    """Continues from the live model when the log has grown."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` takes a GPU when there is one; `gpu` demands one."""
    gpus: int = Field(1, ge=1, le=64)
    """How many GPUs to spread each batch over."""
    mixed_precision: bool = False
    """Multiplies the MLPs' matrices in bfloat16. The exported model stays in float32."""


class Tuning(Section):
    """A search, on validation data, before the final training."""

    trials: int = Field(8, ge=1, le=1000)
    """How many combinations to try."""
    space: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(min_length=1)
    """Values to try for keys of `model` and `training`, as in `model.dropout: [0, 0.2]`."""

    def settings(self, choices: dict[str, int]) -> dict[str, Any]:
        return {key: self.space[key][index] for key, index in choices.items()}
