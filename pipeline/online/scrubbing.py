"""Takes users out of an exported model, which then scores them as unknown."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tensorflow as tf

from pipeline.trainer.warm_start import STATE_FILE
from pipeline.transform.analysis import NO_KEY, vocabulary_file
from pipeline.transform.values import FIRST_KNOWN, UNKNOWN
from serving.versions import EXTRAS

Arrays = dict[str, np.ndarray]


def can_scrub(model_dir: Path) -> bool:
    return (model_dir / EXTRAS / STATE_FILE).exists()


def scrub(model_dir: Path, keys: list[int]) -> None:
    """`keys` are those of vocabularies. The training state, which finds the rest, changes last."""
    with np.load(model_dir / EXTRAS / STATE_FILE) as stored:
        state = dict(stored)
    vocabulary = state.get("keys/user", np.zeros(0, np.int64))
    places = np.flatnonzero(np.isin(vocabulary, keys))
    if not len(places):
        return
    rows, blank = FIRST_KNOWN + places, vocabulary.copy()
    blank[places] = NO_KEY - 1 - places  # no id has a negative key
    with TemporaryDirectory(dir=model_dir.parent, prefix=".scrub-") as scratch:
        variables = _read_variables(model_dir)
        if "table/user" in state:
            table = _the_same_table(variables, state["table/user"])
            for values in (table, state["table/user"], state["accumulator/user"]):
                values[rows] = values[UNKNOWN]
        if (listing := model_dir / "assets" / vocabulary_file("user")).exists():
            np.savetxt(Path(scratch, listing.name), blank, "%d")
        else:
            _unlist(variables, vocabulary, keys)
        _write_variables(variables, f"{scratch}/variables")
        np.savez(Path(scratch, STATE_FILE), **(state | {"keys/user": blank}))
        for file in Path(scratch).glob("variables.*"):
            os.replace(file, model_dir / "variables" / file.name)
        if listing.exists():
            os.replace(Path(scratch, listing.name), listing)
        os.replace(Path(scratch, STATE_FILE), model_dir / EXTRAS / STATE_FILE)


def _the_same_table(variables: Arrays, learned: np.ndarray) -> np.ndarray:
    """A checkpoint only numbers its variables. The export has learned a little more."""
    alike = [each for each in variables.values() if each.shape == learned.shape]
    return min(alike, key=lambda each: np.abs(each - learned).sum())


def _unlist(variables: Arrays, vocabulary: np.ndarray, keys: list[int]) -> None:
    """In format 1 a vocabulary is two variables: its keys in order, and then their rows."""
    for number in reversed(range(len(variables))):
        name = "weights/{}/.ATTRIBUTES/VARIABLE_VALUE"
        listed = variables.get(name.format(number), np.zeros(0))
        if (
            len(listed) == len(vocabulary) + 1
            and np.isin(vocabulary[vocabulary >= 0], listed).all()
        ):
            for place in np.flatnonzero(np.isin(listed, keys)):
                listed[place] = listed[place - 1] + 1 if place else 0
                variables[name.format(number + 1)][place] = UNKNOWN
            return


def _read_variables(model_dir: Path) -> Arrays:
    reader = tf.train.load_checkpoint(str(model_dir / "variables" / "variables"))
    values = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    return {n: np.array(v, object if isinstance(v, bytes) else None) for n, v in values.items()}


def _write_variables(variables: Arrays, prefix: str) -> None:
    tensors = list(map(tf.constant, variables.values()))
    whole = [""] * len(tensors)
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=list(variables), shape_and_slices=whole, tensors=tensors
    )
