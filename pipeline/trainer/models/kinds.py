"""Finds the interest that `model.kind` names."""

from pkgutil import resolve_name

from pydantic import ValidationError

from pipeline.config import Config
from pipeline.errors import ConfigError
from pipeline.interest import Interest
from pipeline.trainer.models.base import Base
from pipeline.trainer.models.bst import Bst
from pipeline.trainer.models.dien import Dien
from pipeline.trainer.models.din import Din
from pipeline.trainer.models.dsin import Dsin

_BUILT_IN: dict[str, type[Interest]] = {
    each.__name__.lower(): each for each in (Base, Din, Dsin, Dien, Bst)
}


def make_interest(config: Config) -> Interest:
    kind = config.model.kind
    layer = _BUILT_IN.get(kind) or _imported(kind)
    try:
        return layer(config.model, config.event_width, name="interest")
    except ValidationError as error:
        problems = [
            f"{'.'.join(['model.settings', *map(str, each['loc'])])}: {each['msg']}."
            for each in error.errors()
        ]
        keys = ", ".join(layer.Settings.model_fields) or "none"
        raise ConfigError(f"{' '.join(problems)} The settings of {kind} are: {keys}.") from None


def _imported(kind: str) -> type[Interest]:
    module, _, name = kind.rpartition(".")
    try:
        layer = resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError) as error:
        raise ConfigError(
            f"model.kind: cannot import {kind}: {error}. "
            "Install its package, or add its folder to PYTHONPATH."
        ) from None
    if not (isinstance(layer, type) and issubclass(layer, Interest)):
        raise ConfigError(f"model.kind: {kind} must be a subclass of pipeline.interest.Interest.")
    return layer
