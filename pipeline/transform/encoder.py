"""Transform's output, as the Trainer and the exported model use it."""

import json
from collections.abc import Iterator

import numpy as np
import polars as pl
import tensorflow as tf
import tensorflow_transform as tft

from pipeline.config import Config
from pipeline.fields import block_fields, catalog_fields, record_fields
from pipeline.storage import read_file
from pipeline.transform.analysis import CATALOG_IDS, NO_KEY, SCALERS, read_pages, vocabulary_file
from pipeline.transform.schema import Records, dtype_of, ragged
from pipeline.transform.values import FIRST_KNOWN, unpack

Columns = dict[str, tf.Tensor]  # by name: embedding rows, [rows] or [rows, values], or floats


class Encoder:
    """The graph, with the vocabularies, the scalers and the encoded catalogue."""

    def __init__(self, config: Config, graph_dir: str, page_files: list[str]) -> None:
        output = tft.TFTransformOutput(graph_dir)
        self._config, self._assets = config, f"{output.transform_savedmodel_dir}/assets"
        self.graph = tf.saved_model.load(output.transform_savedmodel_dir)
        self.scalers: dict[str, list[float]] = json.loads(read_file(graph_dir, SCALERS))
        self.vector_sizes = _vector_sizes(config, page_files)
        self.catalog = self._catalog(page_files)
        embedded_items = int(np.max(self.catalog["item"])) + 1 - FIRST_KNOWN
        self.vocabularies = {name: self._keys(name) for name in ("user", *config.categories)}
        """The key of each embedding row from FIRST_KNOWN on."""
        self.vocabularies["item"] = self._keys(CATALOG_IDS)[:embedded_items]

    @property
    def table_rows(self) -> dict[str, int]:
        return {name: FIRST_KNOWN + len(keys) for name, keys in self.vocabularies.items()}

    def __call__(self, records: Records) -> Records:
        """Within a tf.function: the records, encoded. Some fields may be left out."""
        no_records = tf.zeros([1], tf.int64)
        fed = {
            field.key: records[field.key]
            if field.key in records
            else ragged(tf.constant([], dtype_of(field)), no_records)
            for field in record_fields(self._config)
        }
        return records | self._unpacked(records) | _inlined(self.graph.transform_fn, fed)

    def _unpacked(self, records: Records) -> Records:
        """The stored vectors. Those of a request are numbers already."""
        vectors = {}
        for field in (*block_fields(self._config), *catalog_fields(self._config)):
            stored = records.get(field.key)
            if field.type == "vector" and stored is not None and stored.dtype == tf.string:
                values = unpack(stored.values, self.vector_sizes[field.name])
                vectors[field.key] = ragged(values, stored.row_splits)
        return vectors

    def _keys(self, vocabulary: str) -> np.ndarray:
        text = read_file(self._assets, vocabulary_file(vocabulary))
        keys = pl.read_csv(text, has_header=False, schema={"key": pl.Int64})["key"].to_numpy()
        return keys[keys != NO_KEY]

    def _catalog(self, page_files: list[str]) -> Columns:
        encode = tf.function(self.__call__, autograph=False, reduce_retracing=True)
        pages = joined([encode(page) for page in self._pages(page_files)])
        _, in_row_order = np.unique(pages["catalog_item"].values, return_index=True)
        return take_rows(columns(pages, "catalog/"), in_row_order)

    def _pages(self, files: list[str]) -> Iterator[Records]:
        """The first holds an item with no id and no values, which stands for every unknown one."""
        fields = catalog_fields(self._config)
        blanks, one = {"integer": 0, "number": np.nan}, np.arange(2)
        yield {
            f.key: ragged(tf.constant([blanks.get(f.type, "")], dtype_of(f)), one) for f in fields
        }
        yield from read_pages(files, fields)


def _vector_sizes(config: Config, page_files: list[str]) -> dict[str, int]:
    first_page = next(tf.data.TFRecordDataset(page_files, "GZIP").as_numpy_iterator())
    fields = tf.train.Example.FromString(first_page).features.feature
    return {name: fields[f"size/{name}"].int64_list.value[0] for name in config.vectors}


def _inlined(function: tf.types.experimental.ConcreteFunction, records: Records) -> Records:
    """Copies its ops into the graph being traced. TensorFlow will not, and a call is slower."""
    fed = [*tf.nest.flatten(records, expand_composites=True), *function.captured_inputs]
    outputs = tf.graph_util.import_graph_def(
        function.graph.as_graph_def(),
        {place.name: tf.identity(value) for place, value in zip(function.inputs, fed, strict=True)},
        [output.name for output in function.outputs],
    )
    return tf.nest.pack_sequence_as(function.structured_outputs, outputs, expand_composites=True)


def joined(parts: list[Records]) -> Records:
    """Empties the parts as it goes."""
    return {key: _end_to_end([part.pop(key) for part in parts]) for key in list(parts[0])}


def _end_to_end(parts: list[tf.RaggedTensor]) -> tf.RaggedTensor:
    """`tf.concat`, which would run a dozen ops for each ragged part."""
    if not isinstance(parts[0], tf.RaggedTensor):
        return tf.concat(parts, axis=0)
    lengths = np.concatenate([[0], *(np.diff(part.row_splits.numpy()) for part in parts)])
    return ragged(_end_to_end([part.values for part in parts]), tf.constant(lengths.cumsum()))


def columns(encoded: Records, prefix: str) -> Columns:
    """The values of all records, end to end. Lists are padded to one width."""
    values = {k.removeprefix(prefix): v.values for k, v in encoded.items() if k.startswith(prefix)}
    return {n: v.to_tensor() if isinstance(v, tf.RaggedTensor) else v for n, v in values.items()}


def take_rows(table: Columns, rows: tf.Tensor) -> Columns:
    return {name: tf.gather(values, rows) for name, values in table.items()}


def append_rows(table: Columns, more: Columns) -> Columns:
    """Both sets of rows. Columns that `more` lacks, and shorter lists, are filled with zeros."""
    count = tf.shape(next(iter(more.values())))[0]
    return {
        name: tf.concat(_same_width(values, more[name]), axis=0)
        if name in more
        else tf.pad(values, [[0, count], [0, 0]][: values.shape.rank])
        for name, values in table.items()
    }


def _same_width(*lists: tf.Tensor) -> list[tf.Tensor]:
    if lists[0].shape.rank == 1:
        return list(lists)
    width = tf.reduce_max([tf.shape(values)[1] for values in lists])
    return [tf.pad(values, [[0, 0], [0, width - tf.shape(values)[1]]]) for values in lists]
