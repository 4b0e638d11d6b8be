"""Finds input files and opens them, on any file system that Beam knows."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, TextIO
from urllib.parse import unquote

import pyarrow as pa
from apache_beam.io.filesystem import BeamIOError, CompressionTypes
from apache_beam.io.filesystems import FileSystems

from pipeline.errors import DataError
from pipeline.ingestion.reading.layout import Span

_CODECS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d(1AY|\x17rE)", "zstd": rb"\x28\xb5\x2f\xfd"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_HIDDEN = re.compile(r"(^|/)[._]")


def list_files(path: str, key: str) -> dict[str, int]:
    """The size of each file in a file, folder or glob, in order of path."""
    if path.startswith("s3://") and not find_spec("boto3"):
        raise DataError(f"{key}: to read {path}, install boto3, on Beam's workers too.")
    try:
        exists = FileSystems.exists(path)
        found = _files_on_disk(path) if os.path.exists(path) else _matching_files(path.rstrip("/"))
    except (BeamIOError, ValueError) as error:
        raise DataError(f"{key}: cannot list {path}: {error}") from None
    fixed = path if exists else re.split(r"[*?\[]", path)[0]
    start = len(path) if exists else fixed.rfind("/") + 1
    sizes = {file: size for file, size in found.items() if not _HIDDEN.search(file[start:])}
    if sizes:
        return dict(sorted(sizes.items()))
    if exists:
        raise DataError(f"{key}: the folder {path} holds no data files.")
    problem = "does not exist" if fixed == path else "matches no file"
    raise DataError(f"{key}: {path} {problem}. Paths are relative to the config file.")


def _files_on_disk(path: str) -> dict[str, int]:
    """A path that exists is no glob, whatever brackets it holds."""
    within = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    return {file: os.path.getsize(file) for file in (path, *within) if os.path.isfile(file)}


def _matching_files(pattern: str) -> dict[str, int]:
    matches = FileSystems.match([pattern, f"{pattern}/**"])
    files = (file for match in matches for file in match.metadata_list)
    return {file.path: file.size_in_bytes for file in files if not os.path.isdir(file.path)}


def folder_columns(path: str) -> dict[str, str]:
    """The columns that Hive and Spark keep in folder names, such as `page=home/`."""
    found = re.findall(r"/([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(name): unquote(value).replace(_HIVE_NULL, "") for name, value in found}


def would_list(path: str, file: Path) -> bool:
    """Whether `list_files` finds the file, under any name, or would once it exists."""
    if "://" in path:
        return False
    if file.exists():
        with suppress(DataError):
            return any(file.samefile(each) for each in list_files(path, ""))
    fixed = path if os.path.exists(path) else re.split(r"[*?\[]", path)[0].rpartition("/")[0]
    if not file.resolve().is_relative_to(Path(fixed).resolve()):
        return False
    rest, pattern = str(file.resolve().relative_to(Path(fixed).resolve())), path[len(fixed) + 1 :]
    matches = not pattern or fnmatch(rest, pattern) or fnmatch(rest, f"{pattern}/*")
    return matches and not _HIDDEN.search(rest)


def open_bytes(path: str) -> BinaryIO:
    try:
        return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
    except OSError as error:
        raise DataError(f"Cannot open {path}: {error.strerror or error}.") from None


def create(path: str) -> BinaryIO:
    return FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)


def delete_matching(patterns: list[str]) -> None:
    matches = FileSystems.match(patterns)
    FileSystems.delete([file.path for match in matches for file in match.metadata_list])


def packaging(path: str) -> str | None:
    """`parquet`, the name of a compression codec, or None for plain text."""
    with open_bytes(path) as file:
        magic = file.read(8)
    if magic.startswith(b"PK\x03\x04"):
        raise DataError(f"{path} is a zip archive or a workbook. Unpack it, or save it as CSV.")
    if magic.startswith(b"PAR1"):
        return "parquet"
    return next((codec for codec, start in _CODECS.items() if re.match(start, magic)), None)


@contextmanager
def open_text(path: str, encoding: str, key: str, span: Span | None = None) -> Iterator[TextIO]:
    """Decompresses with Arrow, because Beam takes a truncated stream for a complete one."""
    codec = packaging(path)
    with open_bytes(path) as file:
        stream = io.BufferedReader(pa.CompressedInputStream(file, codec)) if codec else file
        if span:
            stream = io.BufferedReader(_Stretch(file, span))
        try:
            yield io.TextIOWrapper(
                stream, "utf-8-sig" if encoding.lower() == "utf-8" else encoding, newline=""
            )
        except UnicodeError:
            raise not_text(path, encoding, key) from None
        except OSError as error:
            if not codec:
                raise
            raise DataError(
                f"{path} is a truncated or damaged {codec} file ({error}). Copy or export it again."
            ) from None


class _Stretch(io.RawIOBase):
    def __init__(self, file: BinaryIO, span: Span) -> None:
        file.seek(span.start)
        self._file, self._end = file, span.end

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), self._end - self._file.tell()))
        buffer[: len(data)] = data
        return len(data)


def not_text(path: str, encoding: str, key: str) -> DataError:
    return DataError(
        f"{path} is not {encoding.upper()} text. Save it as UTF-8, or set {key}.encoding "
        "(such as utf-16, cp1252 or gbk)."
    )
