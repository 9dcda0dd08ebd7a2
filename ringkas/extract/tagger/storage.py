"""Saves and loads a tagger: `tagger.npz` is the data, `tagger.json` its version and checksum."""

import dataclasses
import hashlib
import io
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from etils import epath
from scipy import sparse

from ringkas.errors import UserError
from ringkas.extract.fitted import Frequencies
from ringkas.extract.tagger.calibration import Calibration
from ringkas.extract.tagger.identity import IDENTITY
from ringkas.extract.tagger.locking import locked
from ringkas.extract.tagger.model import Tagger
from ringkas.extract.tagger.ranker import Ranker
from ringkas.extract.tagger.regression import Regression
from ringkas.extract.tagger.tag_index import index_tags
from ringkas.extract.tagger.training_index import TrainingIndex, index_of
from ringkas.files import absolute, atomic_folder, check_format_version

_VERSION = 2  # Version 1 has no calibration, fingerprints, lemmas or order of time.
_MANIFEST, _DATA = "tagger.json", "tagger.npz"
_MATRICES = ("vectors", "tagged", "mentioned", "titled")
_PARTS = ("data", "indices", "indptr")
_IDENTITY_FIELDS = IDENTITY.names or ()


def save_tagger(tagger: Tagger, folder: epath.PathLike) -> None:
    with locked(folder):
        _write(_packed(tagger), folder)


def change_tagger(
    folder: epath.PathLike, change: Callable[[Tagger], Tagger], destination: epath.PathLike
) -> Tagger:
    """Loads, changes and saves a tagger, while other writers of `destination` wait."""
    with locked(destination):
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


def _packed(tagger: Tagger) -> bytes:
    texts = {
        "features": tagger.ranker.features,
        "trees": tagger.ranker.trees,
        "tags": {code: training.tags.spellings for code, training in tagger.by_language.items()},
        "calibration": tagger.calibration and dataclasses.asdict(tagger.calibration),
        "lemmas": tagger.for_language("").tags.lemmas,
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
    return (epath.Path(folder) / _MANIFEST).exists()


def _manifest_in(folder: epath.PathLike) -> bytes | None:
    return (absolute(folder) / _MANIFEST).read_bytes() if is_tagger(absolute(folder)) else None


def load_tagger(folder: epath.PathLike) -> Tagger:
    """Opens a saved tagger. Call it with an article and a count to get that many tags."""
    path = epath.Path(folder)
    if not is_tagger(path):
        raise UserError(f"{path} holds no {_MANIFEST}. Give --model a folder written by --save.")
    try:
        data = _checked_data(path)
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            texts = json.loads(arrays["texts"].tobytes())
            by_language = {code: _read_index(arrays, code, texts) for code in texts["tags"]}
        calibration = texts.get("calibration") and Calibration(**texts["calibration"])
        ranker = Ranker(texts["features"], texts["trees"])
        return Tagger(by_language, ranker, calibration, texts.get("use_title", True))
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"The tagger in {path} is damaged ({error}). Copy it again, or fit and save it again."
        ) from error


def _checked_data(path: epath.Path) -> bytes:
    """Returns the data file's content. If an update replaces it meanwhile, reads it again."""
    while True:
        written = (path / _MANIFEST).read_bytes()
        manifest = json.loads(written)
        check_format_version(f"The tagger in {path}", manifest["format_version"], _VERSION)
        data = (path / _DATA).read_bytes()
        if hashlib.sha256(data).hexdigest() == manifest["sha256"]:
            return data
        if (path / _MANIFEST).read_bytes() == written:
            raise ValueError(f"{_DATA} does not match its checksum")


def _read_identities(arrays: Mapping[str, np.ndarray], code: str, count: int) -> np.ndarray:
    """Older taggers lack some fields, and one of version 1 knows only what updates have added."""
    identities = np.zeros(count, IDENTITY)
    for name in _IDENTITY_FIELDS:
        if (values := arrays.get(f"{code}.{name}")) is not None:
            identities[name][count - len(values) :] = values
    return identities


def _read_index(
    arrays: Mapping[str, np.ndarray], code: str, texts: Mapping[str, Any]
) -> TrainingIndex:
    keys, tags, matrices = arrays[f"{code}.keys"], texts["tags"][code], {}
    for name in _MATRICES:
        data, indices, indptr = (arrays[f"{code}.{name}.{part}"] for part in _PARTS)
        shape = (len(indptr) - 1, len(keys if name == "vectors" else tags))
        matrices[name] = sparse.csr_array((data, indices, indptr), shape)
        matrices[name].check_format()  # SciPy would follow a stray index out of bounds.
    training = index_of(
        index_tags(tags, code, texts.get("lemmas", False)),
        Frequencies(matrices["vectors"].shape[0], keys, arrays[f"{code}.counts"]),
        _read_identities(arrays, code, matrices["vectors"].shape[0]),
        **matrices,
    )
    if f"{code}.regression.tags" not in arrays:
        return training
    numbers, means, weights = (
        arrays[f"{code}.regression.{x}"] for x in ("tags", "means", "weights")
    )
    regression = Regression(numbers, means, weights.astype(np.float32), len(training.visible))
    return dataclasses.replace(training, regression=regression)
