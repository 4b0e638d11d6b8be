"""A vector as one text, which is joined, compared and stored as a category is.

It is its float32 values in web-safe Base64, as TensorFlow decodes them. A missing one is empty.
"""

import numpy as np
import polars as pl
import pyarrow as pa

MAX_VECTOR_SIZE = 4096
_USUAL, _WEB_SAFE = ["+", "/"], ["-", "_"]


def pack_vectors(values: np.ndarray, sizes: np.ndarray) -> pl.Series:
    """`values` lie end to end."""
    offsets = 4 * np.r_[0, np.cumsum(sizes, dtype=np.int64)]
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.astype("<f4"))]
    packed = pl.Series(pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers))
    return packed.bin.encode("base64").str.replace_many(_USUAL, _WEB_SAFE)


def vector_sizes(packed: pl.Series) -> pl.Series:
    return packed.str.len_bytes().cast(pl.Int64) * 3 // 16


def unpack_vectors(packed: pl.Series, size: int) -> np.ndarray:
    """[vectors, size], with NaN for one that is missing or has another size."""
    vectors, fits = np.full((len(packed), size), np.nan, np.float32), vector_sizes(packed) == size
    raw = packed.filter(fits).str.replace_many(_WEB_SAFE, _USUAL).str.decode("base64")
    vectors[fits.to_numpy()] = np.frombuffer(b"".join(raw), "<f4").reshape(-1, size)
    return vectors
