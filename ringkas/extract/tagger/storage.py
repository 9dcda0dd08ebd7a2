"""Saves and loads a tagger: `tagger.npz` is the data, `tagger.json` its version and checksum."""

import contextlib
import dataclasses
import hashlib
import io
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import filelock
import numpy as np
from etils import epath
from scipy import sparse

from ringkas.errors import UserError
from ringkas.extract.fitted import Frequencies
from ringkas.extract.tagger.calibration import Calibration
from ringkas.extract.tagger.identity import IDENTITY
from ringkas.extract.tagger.model import Tagger
from ringkas.extract.tagger.ranker import Ranker
from ringkas.extract.tagger.regression import Regression
from ringkas.extract.tagger.tag_index import index_tags
from ringkas.extract.tagger.training_index import TAG_MATRICES, TrainingIndex, index_of
from ringkas.files import (
    absolute,
    atomic_folder,
    check_format_version,
    finish_write,
    is_remote,
    read_committed,
)
from ringkas.migrations import upgrade_tagger

_VERSION = 2
_MANIFEST, _DATA = "tagger.json", "tagger.npz"
_MATRICES = ("vectors", *TAG_MATRICES)
_PARTS = ("data", "indices", "indptr")
_IDENTITY_FIELDS = IDENTITY.names or ()
_logger = logging.getLogger(__name__)


def save_tagger(tagger: Tagger, folder: epath.PathLike) -> None:
    with _locked(folder):
        _write(_packed(tagger), folder)


def change_tagger(
    folder: epath.PathLike, change: Callable[[Tagger], Tagger], destination: epath.PathLike
) -> Tagger:
    """Loads, changes and saves a tagger, while other writers of `destination` wait."""
    with _locked(destination):
        before = _manifest_in(destination)
        tagger = change(load_tagger(folder))
        data = _packed(tagger)
        if _manifest_in(destination) != before:  # A bucket has no locks.
            raise UserError(
                f"Another process wrote {destination} during this update, which was not saved. "
                "Run it again."
            )
        _write(data, destination)
    return tagger


@contextlib.contextmanager
def _locked(folder: epath.PathLike) -> Iterator[None]:
    """Waits for the folder's lock, and holds it. A bucket or a missing folder has none."""
    with contextlib.ExitStack() as stack:
        if not is_remote(folder) and absolute(folder).is_dir():
            # The file stays, and the next writer may be another user.
            lock = filelock.FileLock(str(absolute(folder) / ".lock"), mode=0o666)
            with contextlib.suppress(OSError):  # Not every file system has locks.
                try:
                    stack.enter_context(lock.acquire(blocking=False))
                except filelock.Timeout:
                    _logger.info("Waiting for another process that writes %s.", folder)
                    stack.enter_context(lock)
        yield


def _packed(tagger: Tagger) -> bytes:
    texts = {
        "features": tagger.ranker.features,
        "trees": tagger.ranker.trees,
        "tags": {code: training.tags.spellings for code, training in tagger.by_language.items()},
        "calibration": tagger.calibration and dataclasses.asdict(tagger.calibration),
        "lemmas": tagger.largest.tags.lemmas,
        "use_title": tagger.use_title,
    }
    arrays: dict[str, Any] = {"texts": np.frombuffer(json.dumps(texts).encode(), np.uint8)}
    for code, training in tagger.by_language.items():
        arrays[f"{code}.keys"] = training.frequencies.keys
        arrays[f"{code}.counts"] = training.frequencies.counts
        arrays |= {f"{code}.{name}": training.identities[name] for name in _IDENTITY_FIELDS}
        if regression := training.regression:
            arrays[f"{code}.regression.tags"] = regression.tags
            arrays[f"{code}.regression.means"] = regression.means
            arrays[f"{code}.regression.weights"] = regression.weights.astype(np.float16)
        for name in _MATRICES:
            matrix = getattr(training, name)
            arrays |= {f"{code}.{name}.{part}": getattr(matrix, part) for part in _PARTS}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _write(data: bytes, folder: epath.PathLike) -> None:
    manifest = {"format_version": _VERSION, "sha256": hashlib.sha256(data).hexdigest()}
    with atomic_folder(folder) as staged:
        (staged / _DATA).write_bytes(data)
        (staged / _MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def is_tagger(folder: epath.PathLike) -> bool:
    finish_write(folder)
    return (epath.Path(folder) / _MANIFEST).exists()


def _manifest_in(folder: epath.PathLike) -> bytes | None:
    return (absolute(folder) / _MANIFEST).read_bytes() if is_tagger(absolute(folder)) else None


def load_tagger(folder: epath.PathLike) -> Tagger:
    """Opens a saved tagger. Call it with an article and a count to get that many tags."""
    path = epath.Path(folder)
    if not is_tagger(path):
        raise UserError(f"{path} holds no {_MANIFEST}. Give --model a folder written by --save.")
    try:
        arrays = dict(np.load(io.BytesIO(_checked_data(path)), allow_pickle=False))
        texts = json.loads(arrays["texts"].tobytes())
        upgrade_tagger(texts, arrays)
        return Tagger(
            by_language={code: _read_index(arrays, code, texts) for code in texts["tags"]},
            ranker=Ranker(texts["features"], texts["trees"]),
            calibration=texts["calibration"] and Calibration(**texts["calibration"]),
            use_title=texts["use_title"],
        )
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"The tagger in {path} is damaged ({error}). Copy it again, or fit and save it again."
        ) from error


def _checked_data(path: epath.Path) -> bytes:
    """Returns the data file's content. If an update replaces it meanwhile, reads it again."""
    while True:
        written = read_committed(path / _MANIFEST)
        manifest = json.loads(written)
        check_format_version(f"The tagger in {path}", manifest["format_version"], _VERSION)
        data = read_committed(path / _DATA)
        if hashlib.sha256(data).hexdigest() == manifest["sha256"]:
            return data
        if read_committed(path / _MANIFEST) == written:
            raise ValueError(f"{_DATA} does not match its checksum")


def _read_index(
    arrays: Mapping[str, np.ndarray], code: str, texts: Mapping[str, Any]
) -> TrainingIndex:
    keys, tags, matrices = arrays[f"{code}.keys"], texts["tags"][code], {}
    for name in _MATRICES:
        data, indices, indptr = (arrays[f"{code}.{name}.{part}"] for part in _PARTS)
        shape = (len(indptr) - 1, len(keys if name == "vectors" else tags))
        matrices[name] = sparse.csr_array((data, indices, indptr), shape)
        matrices[name].check_format()  # SciPy would follow a stray index out of bounds.
    articles = matrices["vectors"].shape[0]
    identities = np.zeros(articles, IDENTITY)
    for name in _IDENTITY_FIELDS:
        identities[name] = arrays[f"{code}.{name}"]
    frequencies = Frequencies(articles, keys, arrays[f"{code}.counts"])
    training = index_of(
        index_tags(tags, code, texts["lemmas"]), frequencies, identities, **matrices
    )
    if f"{code}.regression.tags" not in arrays:
        return training
    regression = Regression(
        tags=arrays[f"{code}.regression.tags"],
        means=arrays[f"{code}.regression.means"],
        weights=arrays[f"{code}.regression.weights"].astype(np.float32),
        stop=articles,
    )
    return dataclasses.replace(training, regression=regression)
