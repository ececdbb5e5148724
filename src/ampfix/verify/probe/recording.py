"""What the float32 run leaves on disk, for later runs to start from and be compared with."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import pickle
from typing import Any


def process_name() -> list[int]:
    """The same in every run: the rank that a launcher gave, and the way down the workers."""
    workers = multiprocessing.current_process()._identity
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or "0"
    return list(workers) or [int(rank) if rank.isdigit() else 0]


class Recording:
    def __init__(self, folder: str | None, is_reference: bool) -> None:
        """With no folder, the run stands alone: nothing is kept, and nothing is found."""
        self._folder = folder
        self.writes = bool(folder) and is_reference
        self.reads = bool(folder) and not is_reference

    def _file(self, key: Any) -> str:
        name = hashlib.sha256(repr((process_name(), key)).encode()).hexdigest()
        return os.path.join(self._folder or "", name)

    def put(self, key: Any, value: Any) -> None:
        if self.writes:
            file = self._file(key)
            with open(f"{file}.new", "wb") as stream:
                pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
            os.replace(f"{file}.new", file)

    def get(self, key: Any) -> Any:
        if not (self._folder and os.path.exists(file := self._file(key))):
            return None
        with open(file, "rb") as stream:
            return pickle.load(stream)
