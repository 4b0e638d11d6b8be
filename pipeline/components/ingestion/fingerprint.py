"""A digest of the input data, which tells a rerun whether anything changed."""

import hashlib

from apache_beam.io.filesystems import FileSystems

from pipeline.components.ingestion.reading.files import list_files, open_bytes
from pipeline.config import Config


def data_fingerprint(config: Config) -> str:
    """Depends on what the files hold, not on where they are or when they were written."""
    digest = hashlib.sha256()
    for name, source in config.data.sources.items():
        for path in list_files(source.path, f"data.{name}"):
            digest.update(f"{name} {_checksum(path)}\n".encode())
    return digest.hexdigest()


def _checksum(path: str) -> str:
    if "://" in path:
        return FileSystems.checksum(path)
    with open_bytes(path) as file:  # Beam's checksum of a local file is only its size
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
