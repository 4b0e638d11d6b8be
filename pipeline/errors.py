"""Failures that the user can act on. Each message names the cause and the next step."""


class DinflowError(Exception):
    """Shown as its message alone, with no traceback."""

    exit_status = 1


class ConfigError(DinflowError):
    """The config, or an argument of a command, is wrong."""

    exit_status = 2


class DataError(DinflowError):
    """An input file cannot be read as the config describes it."""

    exit_status = 2


class GateRefusal(DinflowError):
    """The data is readable, but not fit to train on."""

    exit_status = 3
    report: str | None = None  # the page that shows the data
