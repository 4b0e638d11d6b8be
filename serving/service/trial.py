"""A version on trial, for a share of the users or in the shadow."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from serving.client import RankingClient
from serving.versions import version_paths


@dataclass(frozen=True)
class Trial:
    version: int
    client: RankingClient  # pinned to it
    share: float  # of the users. With 0, it scores what is shown and ranks nothing
    base_path: Path

    @property
    def is_running(self) -> bool:
        """It ends once that version, or a later one, is live."""
        return max(version_paths(self.base_path), default=0) < self.version

    def takes(self, user: str) -> bool:
        """The same on every replica, and drawn anew for each version."""
        draw = hashlib.sha256(f"{self.version}\n{user}".encode()).digest()
        return int.from_bytes(draw[:8]) < self.share * 2**64
