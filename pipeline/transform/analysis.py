"""What Transform learns: a file for each vocabulary, and one of scalers.

One analyser makes them all, as each of tf.Transform's own costs seconds of Beam set-up. A large
part travels as a file, so that no vocabulary has to fit in a Beam element.
"""

import io
import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import polars as pl
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

SCALERS = "scalers.json"  # each number's mean and deviation, once squashed
NO_KEY = -1  # the only line of an empty vocabulary, since TensorFlow refuses an empty file
_SMALLEST_DEVIATION = 1e-4
_FILED_FROM = 2**10  # bytes
Part = np.ndarray | str  # or the path of its file


def vocabulary_file(name: str) -> str:
    """It has the hash of one value on each line, commonest first."""
    return f"{name}.keys"


def analyse(counts: dict[str, tf.Tensor], moments: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """The path of each vocabulary.

    `counts` are [values, 2]: a key and its count. `moments` are [3]: the weighted sums of 1, of a
    number and of its square.
    """
    parts = {vocabulary_file(name): values for name, values in counts.items()}
    parts[SCALERS] = tf.stack(list(moments.values())) if moments else tf.zeros([0, 3])
    paths = tft.experimental.ptransform_analyzer(
        list(parts.values()),
        _WriteFiles(list(parts), list(moments)),
        output_dtypes=[tf.string] * len(parts),
        output_shapes=[[]] * len(parts),
        output_asset_default_values=[str(NO_KEY).encode()] * len(parts),
    )
    return dict(zip(counts, paths, strict=False))


class _WriteFiles(tft_beam.experimental.PTransformAnalyzer):
    def __init__(self, files: list[str], numbers: list[str]) -> None:
        super().__init__()
        self.files, self.numbers = files, numbers

    def expand(self, batches: beam.PCollection) -> Any:
        files, folder = self.files, self.base_temp_dir
        written = (
            batches
            | "ByFile" >> beam.FlatMap(_by_file, files, folder)
            | beam.GroupByKey()
            | beam.Map(_write, self.numbers, folder).with_outputs(*files)
        )
        return tuple(written[file] for file in files)


def _by_file(parts: Any, files: list[str], folder: str) -> Iterator[tuple[str, Any]]:
    for file, part in zip(files, parts, strict=True):
        yield file, _filed(part, folder) if part.nbytes >= _FILED_FROM else part


def _filed(part: np.ndarray, folder: str) -> str:
    path, content = f"{folder}/part-{uuid.uuid4().hex}", io.BytesIO()
    np.save(content, part)
    tf.io.gfile.makedirs(folder)
    with tf.io.gfile.GFile(path, "wb") as output:
        output.write(content.getvalue())
    return path


def _loaded(part: Part) -> np.ndarray:
    if not isinstance(part, str):
        return part
    with tf.io.gfile.GFile(part, "rb") as stored:
        return np.load(io.BytesIO(stored.read()))


def _write(grouped: tuple[str, Iterable[Any]], numbers: list[str], folder: str) -> Any:
    file, parts = grouped[0], map(_loaded, grouped[1])
    text = _scalers(numbers, np.sum(list(parts), 0)) if file == SCALERS else _vocabulary(parts)
    tf.io.gfile.makedirs(folder)
    with tf.io.gfile.GFile(f"{folder}/{file}", "w") as output:
        output.write(text)
    return beam.pvalue.TaggedOutput(file, f"{folder}/{file}")


def _vocabulary(parts: Iterable[np.ndarray]) -> str:
    counts = pl.DataFrame(np.concatenate(list(parts)), ["key", "count"], orient="row")
    counts = counts.group_by("key").max().sort("count", "key", descending=True)
    return counts.select("key").write_csv(include_header=False) or f"{NO_KEY}\n"


def _scalers(numbers: list[str], moments: Iterable[np.ndarray]) -> str:
    scalers = {}
    for name, (weight, total, squares) in zip(numbers, moments, strict=True):
        mean, mean_square = total / (weight or 1), squares / (weight or 1)
        deviation = max(mean_square - mean**2, 0) ** 0.5
        scaler = (mean, deviation if deviation > _SMALLEST_DEVIATION else 1)
        # Rounded, as the last digits depend on the order in which Beam added up.
        scalers[name] = np.array(scaler, np.float32).tolist()
    return json.dumps(scalers)
