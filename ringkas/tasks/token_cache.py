"""A task's token ids on disk, memory-mapped. Reading them needs no TensorFlow."""

import array
import json
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ringkas.tasks.tally import Tally

_FEATURES = ("inputs", "targets")


@dataclass(frozen=True)
class TokenCache:
    """Example i is `inputs[input_offsets[i] : input_offsets[i + 1]]`, and likewise its targets."""

    inputs: np.ndarray
    input_offsets: np.ndarray
    targets: np.ndarray
    target_offsets: np.ndarray
    tally: Tally


def write_token_cache(folder: Path, examples: Iterable[Mapping[str, Any]], tally: Tally) -> None:
    """The folder appears only once it is whole. `tally` is saved when `examples` has run out."""
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    offsets = {name: array.array("q", [0]) for name in _FEATURES}
    with (partial / "inputs").open("wb") as inputs, (partial / "targets").open("wb") as targets:
        for example in examples:
            for name, file in zip(_FEATURES, (inputs, targets), strict=True):
                file.write(np.asarray(example[name], np.int32).tobytes())
                offsets[name].append(offsets[name][-1] + len(example[name]))
    for name in _FEATURES:
        np.save(partial / f"{name}_offsets.npy", offsets[name])
    (partial / "tally.json").write_text(json.dumps(vars(tally)))
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def read_token_cache(folder: Path) -> TokenCache | None:
    """None if the cache is absent or damaged, and so has to be written."""
    try:
        arrays: list[Any] = []
        for name in _FEATURES:
            offsets = np.load(folder / f"{name}_offsets.npy")
            tokens = np.memmap(folder / name, np.int32, "r", shape=(offsets[-1],))
            arrays += [np.asarray(tokens), offsets]
        inputs, input_offsets, targets, target_offsets = arrays
        tally = Tally(**json.loads((folder / "tally.json").read_text()))
    except (OSError, ValueError, EOFError):
        return None
    return TokenCache(inputs, input_offsets, targets, target_offsets, tally)
