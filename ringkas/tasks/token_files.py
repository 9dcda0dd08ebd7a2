"""The token cache's entries, which are read without TensorFlow. `token_cache.py` writes them."""

import json
from typing import NamedTuple

import filelock
import numpy as np
from etils import epath

from ringkas.tasks.cache_folder import cache_folder, is_intact
from ringkas.tasks.tally import Tally


class TokenCache(NamedTuple):
    """Example i is `inputs[input_offsets[i] : input_offsets[i + 1]]`, and likewise its targets."""

    tally: Tally
    inputs: np.ndarray
    input_offsets: np.ndarray
    targets: np.ndarray
    target_offsets: np.ndarray
    bodies: np.ndarray  # Each example's `body_hash`, or 0 in a user's task.

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.inputs, self.input_offsets, self.targets, self.target_offsets

    @classmethod
    def read(cls, folder: epath.Path) -> "TokenCache":
        return cls(
            tally=Tally(**json.loads((folder / "tally.json").read_text())),
            inputs=np.asarray(np.memmap(str(folder / "inputs"), np.int32, "r")),
            input_offsets=np.fromfile(folder / "inputs_offsets", np.int64),
            targets=np.asarray(np.memmap(str(folder / "targets"), np.int32, "r")),
            target_offsets=np.fromfile(folder / "targets_offsets", np.int64),
            bodies=np.fromfile(folder / "bodies", np.int64),
        )


def cached_tokens(key: str) -> TokenCache | None:
    """Returns an entry, or None if it is missing or damaged."""
    folder = epath.Path(cache_folder("tokens"), key)
    with filelock.FileLock(cache_folder("locks") / key):
        if is_intact(folder):
            return TokenCache.read(folder)
        folder.rmtree(missing_ok=True)  # So that the damage is reported once.
    return None
