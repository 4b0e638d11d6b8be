"""Writes tf.Transform's output: the graph, with its vocabularies as assets, and the scalers."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform.impl_helper import analyze_in_place
from tensorflow_transform.tf_metadata import metadata_io

from pipeline.config import Config
from pipeline.fields import record_fields
from pipeline.storage import write_file
from pipeline.transform.analysis import SCALERS, analyse, vocabulary_file
from pipeline.transform.preprocessing import preprocessing_fn
from pipeline.transform.schema import dtype_of, feature_spec


def write_graph(config: Config, page_files: list[str], folder: str) -> None:
    analysis, fields = analyse(config, page_files), record_fields(config)
    inputs = {field.key: tf.RaggedTensorSpec([None, None], dtype_of(field)) for field in fields}
    with TemporaryDirectory() as scratch:
        paths = {name: f"{scratch}/{vocabulary_file(name)}" for name in analysis.vocabularies}
        for name, text in analysis.vocabularies.items():
            Path(paths[name]).write_text(text, "utf-8")
        encode = partial(preprocessing_fn, config=config, vocabularies=paths)
        analyze_in_place(encode, False, feature_spec(fields), inputs, folder)
    raw = tft.DatasetMetadata.from_feature_spec(feature_spec(fields))
    metadata_io.write_metadata(raw, f"{folder}/{tft.TFTransformOutput.RAW_METADATA_DIR}")
    write_file(folder, SCALERS, json.dumps(analysis.scalers).encode())
