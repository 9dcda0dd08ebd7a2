"""Saves and loads a tagger: `tagger.npz` is the data, `tagger.json` its version and checksum."""

import dataclasses
import hashlib
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath
from scipy import sparse

from ringkas.errors import UserError
from ringkas.extract.fitted import Frequencies
from ringkas.extract.tagger.calibration import Calibration
from ringkas.extract.tagger.model import Tagger
from ringkas.extract.tagger.ranker import Ranker
from ringkas.extract.tagger.regression import Regression
from ringkas.extract.tagger.tag_index import index_tags
from ringkas.extract.tagger.training_index import TrainingIndex, index_of
from ringkas.files import atomic_folder, check_format_version

_VERSION = 2  # Version 1 has no calibration, fingerprints, lemmas or order of time.
_MANIFEST, _DATA = "tagger.json", "tagger.npz"
_MATRICES = ("vectors", "tagged", "mentioned", "titled")
_PARTS = ("data", "indices", "indptr")


def save_tagger(tagger: Tagger, folder: epath.PathLike) -> None:
    texts = {
        "features": tagger.ranker.features,
        "trees": tagger.ranker.trees,
        "tags": {code: training.tags.spellings for code, training in tagger.by_language.items()},
        "calibration": tagger.calibration and dataclasses.asdict(tagger.calibration),
        "lemmas": tagger.for_language("").tags.lemmas,
    }
    arrays: dict[str, Any] = {"texts": np.frombuffer(json.dumps(texts).encode(), np.uint8)}
    for code, training in tagger.by_language.items():
        arrays[f"{code}.keys"] = training.frequencies.keys
        arrays[f"{code}.counts"] = training.frequencies.counts
        arrays[f"{code}.fingerprints"] = training.fingerprints
        if regression := training.regression:
            arrays[f"{code}.regression.tags"] = regression.tags
            arrays[f"{code}.regression.means"] = regression.means
            arrays[f"{code}.regression.weights"] = regression.weights.astype(np.float16)
        for name in _MATRICES:
            matrix = getattr(training, name)
            arrays |= {f"{code}.{name}.{part}": getattr(matrix, part) for part in _PARTS}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    data = buffer.getvalue()
    manifest = {"format_version": _VERSION, "sha256": hashlib.sha256(data).hexdigest()}
    with atomic_folder(folder) as staged:
        (staged / _DATA).write_bytes(data)
        (staged / _MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def is_tagger(folder: epath.PathLike) -> bool:
    return (epath.Path(folder) / _MANIFEST).exists()


def load_tagger(folder: epath.PathLike) -> Tagger:
    """Opens a saved tagger. Call it with an article and a count to get that many tags."""
    path = epath.Path(folder)
    if not is_tagger(path):
        raise UserError(f"{path} holds no {_MANIFEST}. Give --model a folder written by --save.")
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        check_format_version(f"The tagger in {path}", manifest["format_version"], _VERSION)
        data = (path / _DATA).read_bytes()
        if hashlib.sha256(data).hexdigest() != manifest["sha256"]:
            raise ValueError(f"{_DATA} does not match its checksum")
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            texts = json.loads(arrays["texts"].tobytes())
            by_language = {code: _read_index(arrays, code, texts) for code in texts["tags"]}
        calibration = texts.get("calibration") and Calibration(**texts["calibration"])
        return Tagger(by_language, Ranker(texts["features"], texts["trees"]), calibration)
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"The tagger in {path} is damaged ({error}). Copy it again, or fit and save it again."
        ) from error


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
        arrays.get(f"{code}.fingerprints", np.zeros(0, np.uint64)),
        **matrices,
    )
    if f"{code}.regression.tags" not in arrays:
        return training
    numbers, means, weights = (
        arrays[f"{code}.regression.{x}"] for x in ("tags", "means", "weights")
    )
    regression = Regression(numbers, means, weights.astype(np.float32), len(training.visible))
    return dataclasses.replace(training, regression=regression)
