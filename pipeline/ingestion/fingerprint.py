"""The input files as a run found them, which tell a rerun whether anything changed."""

import hashlib
from typing import Self

from apache_beam.io.filesystem import BeamIOError
from apache_beam.io.filesystems import FileSystems
from pydantic import BaseModel

from pipeline.config import Config
from pipeline.errors import DataError
from pipeline.ingestion.reading.files import folder_columns, list_files, open_bytes
from pipeline.ingestion.served.sealing import list_sealed
from serving.store.users import read_forgotten


class InputFiles(BaseModel):
    """A run reads these and no others, so that its version records the data that it read."""

    checksums: dict[str, dict[str, str]] = {}  # by source and path
    sizes: dict[str, dict[str, int]] = {}
    forgotten: list[str] = []  # the keys of the users whose rows are left out

    @classmethod
    def of(cls, config: Config) -> Self:
        sizes = list_sources(config)
        checksums = {name: {p: _checksum(p) for p in paths} for name, paths in sizes.items()}
        forgotten = sorted(read_forgotten(config.forgotten_file))
        return cls(checksums=checksums, sizes=sizes, forgotten=forgotten)

    @property
    def fingerprint(self) -> str:
        """Depends on what the files hold, not on where they are or when they were written."""
        digest = hashlib.sha256("".join(self.forgotten).encode())
        for name, checksums in self.checksums.items():
            for path, checksum in checksums.items():
                in_folders = folder_columns(path) or ""
                digest.update(f"{name} {checksum}{in_folders}\n".encode())
        return digest.hexdigest()

    def verify(self) -> None:
        for checksums in self.checksums.values():
            for path, checksum in checksums.items():
                if _checksum(path) != checksum:
                    raise DataError(
                        f"{path} changed while the run was reading it. Run again once it is "
                        "complete. A name that starts with `_` hides a file until then."
                    )


def list_sources(config: Config) -> dict[str, dict[str, int]]:
    """The size of each file, by source and path."""
    own = {name: list_files(s.path, config.key_of(name)) for name, s in config.sources.items()}
    return own | list_sealed(config)


def _checksum(path: str) -> str:
    if "://" in path:
        try:
            return FileSystems.checksum(path)
        except BeamIOError as error:
            raise DataError(f"Cannot open {path}: {error}") from None
    with open_bytes(path) as file:  # Beam's checksum of a local file is only its size
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
