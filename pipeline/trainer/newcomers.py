"""Hides an id from the training impressions that came before it passed the frequency filter.

Clicks bring more impressions. So if an id had its embedding from its first row on, having one
would tell of a click, and the unknown row would learn that nothing new is ever clicked.
"""

import numpy as np
import polars as pl
import tensorflow as tf

from pipeline.config import Config
from pipeline.trainer.encoded_log import EncodedLog, Fields, take_rows
from pipeline.trainer.encoding import append_rows
from pipeline.transform.values import UNKNOWN


def as_newcomers(config: Config, log: EncodedLog, user: np.ndarray) -> EncodedLog:
    """An id is unknown until its count, which later rows cannot change, reaches the filter."""
    rows = pl.DataFrame({"user": user, "item": log.item.numpy(), "time": log.time.numpy()})
    if config.model.min_requests > 1:
        log = _with_new_users(log, _too_early(rows, "user", "time", config.model.min_requests))
    if config.data.negatives:  # a negative is never an item's first row, so that would mark a click
        return log
    return _with_new_items(log, _too_early(rows, "item", "user", config.model.min_count))


def _too_early(rows: pl.DataFrame, owner: str, counted: str, needed: int) -> np.ndarray:
    """True for the rows before their owner has had that many distinct values of `counted`."""
    firsts = rows.group_by(owner, counted=counted).agg(first=pl.min("time"))
    known_from = pl.col("first").sort().get(needed - 1, null_on_oob=True)
    known = firsts.group_by(owner).agg(known_from=known_from)
    joined = rows.join(known, on=owner, maintain_order="left")
    return (joined["time"] < joined["known_from"]).fill_null(True).to_numpy()


def _with_new_users(log: EncodedLog, is_new: np.ndarray) -> EncodedLog:
    """A block is divided where its user becomes known."""
    halves, block = np.unique(2 * log.block.numpy() + ~is_new, return_inverse=True)
    users = take_rows(log.user_fields, halves // 2)
    users["user"] = tf.where(halves % 2 == 0, UNKNOWN, users["user"])
    return log._replace(
        user_fields=users,
        first_event=tf.gather(log.first_event, halves // 2),
        block=tf.constant(block, tf.int32),
    )


def _with_new_items(log: EncodedLog, is_new: np.ndarray) -> EncodedLog:
    """A new item is a copy of its row in the catalogue, less the id."""
    item = log.item.numpy()
    originals, copy = np.unique(item[is_new], return_inverse=True)
    item[is_new] = len(log.item_fields["item"]) + copy
    copies: Fields = take_rows(log.item_fields, originals)
    copies["item"] = tf.fill([len(originals)], UNKNOWN)
    return log._replace(item_fields=append_rows(log.item_fields, copies), item=tf.constant(item))
