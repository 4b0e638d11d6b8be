"""Numbers and labels, from text."""

import polars as pl

from pipeline.config.data import Positive

_MISSING = ["null", "none", "nan", "na", "n/a", "#n/a", r"\n", "-", "inf", "-inf", "+inf"]
_MISSING += ["infinity", "-infinity"]
_LABELS = dict.fromkeys(["true", "t", "yes", "y"], 1) | dict.fromkeys(["false", "f", "no", "n"], 0)
_DECORATION = r"[$€£¥]|\A\s+|\s+\z"
_OTHER_MARK = {".": ",", ",": "."}


def _with_mark(texts: pl.Series, mark: str) -> pl.Series:
    """Null where a text is no number under this decimal mark."""
    group = f"[{_OTHER_MARK[mark]} '\u00a0\u202f]"
    grouped = texts.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?$")
    texts = texts.str.replace_all(group, "").zip_with(grouped.fill_null(False), texts)
    texts = texts.set(texts.str.contains(_OTHER_MARK[mark], literal=True).fill_null(False), None)
    return texts.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def _readings(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    texts = texts.str.replace_all(_DECORATION, "").str.strip_chars().str.replace("\u2212", "-")
    return _with_mark(texts, "."), _with_mark(texts, ",")


def decimal_mark(texts: pl.Series) -> str | None:
    """The mark that some of the texts need, if none needs the other."""
    point, comma = _readings(texts)
    needs_point = (point.is_not_null() & comma.is_null()).any()
    needs_comma = (comma.is_not_null() & point.is_null()).any()
    return None if needs_point == needs_comma else "." if needs_point else ","


def ambiguous_numbers(texts: pl.Series, trust_points: bool) -> pl.Series:
    """Texts such as 1,234, whose value depends on the decimal mark."""
    texts = texts.filter(texts.str.contains("," if trust_points else "[.,]"))
    point, comma = _readings(texts)
    return texts.filter((point != comma) & point.is_not_nan())


def parse_numbers(texts: pl.Series, mark: str | None) -> pl.Series:
    """NaN where a number is missing, null where the text is something else."""
    numbers = texts.cast(pl.Float64, strict=False)
    if mark == "," or numbers.null_count() > texts.null_count():
        point, comma = _readings(texts)
        numbers = {".": point, ",": comma, None: point.fill_null(comma)}[mark]
    missing = texts.is_null() | texts.str.to_lowercase().is_in(_MISSING)
    missing |= numbers.cast(pl.Float32).is_infinite()
    return numbers.set(missing.fill_null(False), float("nan"))


def parse_labels(texts: pl.Series, positive: Positive | None, mark: str | None) -> pl.Series:
    """1 for a click, 0 for none, and null for a text that is neither."""
    distinct = texts.drop_nulls().unique()
    words = distinct.str.to_lowercase()
    numbers = parse_numbers(distinct, mark).fill_nan(None)
    if positive is None:
        labels = numbers.replace_strict({0.0: 0, 1.0: 1}, default=None, return_dtype=pl.Int8)
        labels = labels.fill_null(words.replace_strict(_LABELS, default=None, return_dtype=pl.Int8))
    elif positive.values:
        values = pl.Series(positive.values).str.to_lowercase()
        same_number = numbers.is_in(values.cast(pl.Float64, strict=False).drop_nulls().to_list())
        labels = words.is_in(values.to_list()) | same_number.fill_null(False)
    else:
        labels = numbers >= positive.at_least
    return texts.replace_strict(distinct, labels.cast(pl.Int8), default=None, return_dtype=pl.Int8)
