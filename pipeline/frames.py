"""Frames travel between Beam's stages as compressed Arrow."""

import polars as pl


def pack(frame: pl.DataFrame) -> bytes:
    oldest = pl.CompatLevel.oldest()
    return frame.write_ipc_stream(None, compression="lz4", compat_level=oldest).getvalue()


def unpack(data: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(data)
