"""A T5X checkpoint, in its native, Orbax or OCDBT format, as a source of weights."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
import tensorstore
from etils import epath
from flax import serialization, traverse_util

from ringkas.checkpoints.pretrained import PretrainedWeights
from ringkas.checkpoints.tensors import to_params
from ringkas.checkpoints.weights import find_t5x, step_in_name
from ringkas.errors import UserError
from ringkas.models.network import NetworkConfig, Params, param_shapes
from ringkas.models.t5 import T5Config
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import load_vocabulary

_logger = logging.getLogger(__name__)


class T5XWeights(PretrainedWeights):
    vocabulary_advice = " Use the checkpoint's model file, or set Model.vocabulary."

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return load_vocabulary(self._hints.vocabulary)

    @cached_property
    def has_markers(self) -> bool:
        """Whether T5X trained the markers' rows, which a pretrained T5 has too, but never used."""
        if self.stored_config.vocab_size < self.vocabulary.size:
            return False
        if self._hints.trained_markers is not None:
            return self._hints.trained_markers
        file = self._folder.parent / "config.gin"
        config_text = file.read_text() if file.exists() else ""
        trained = bool(re.search(r"\b(lipkey|maked)_|\bringkas\b", config_text))
        _logger.warning(
            "Its config.gin %s that T5X trained this checkpoint on ringkas's tasks, so the five "
            "markers' embeddings are %s. If that is wrong, set Model.trained_markers=%s.",
            "shows" if trained else "does not show",
            "kept" if trained else "reset",
            not trained,
        )
        return trained

    @cached_property
    def pretraining_steps(self) -> int:
        if (step := step_in_name(self._folder)) is not None:
            return step
        try:
            if metadata := _metadata(self._index):
                return int(_open_array(self._index, metadata, "state.step").read().result())
            return int(_msgpack_tree(self._index)["state"]["step"])
        except (ValueError, LookupError, TypeError):  # A file of weights alone has no step.
            return 0

    @cached_property
    def stored_config(self) -> NetworkConfig:
        """Reads only the shapes of the arrays."""
        config, _ = _load(self._index, lambda array: np.broadcast_to(np.float32(0), array.shape))
        return config

    def read_stored(self) -> tuple[NetworkConfig, Params]:
        return _load(self._index, np.asarray)

    @cached_property
    def _index(self) -> epath.Path:
        index = find_t5x(self.name)
        assert index
        return index

    @property
    def _folder(self) -> epath.Path:
        parent = self._index.parent
        return parent.parent if parent.name == "state" else parent


def _load(index: epath.Path, read: Callable[[Any], np.ndarray]) -> tuple[T5Config, Params]:
    try:
        tensors = {name: read(array) for name, array in _open_arrays(index).items()}
        config = _config(tensors)
    except (ValueError, LookupError, TypeError) as error:
        reason = repr(error) if isinstance(error, KeyError) else str(error)[:300]
        raise UserError(
            f"{index.parent} is damaged, or is no T5 that T5X saved ({reason}). Copy it again."
        ) from error
    # Early versions of T5X stored bfloat16 as its bits.
    tensors = {
        k: v.view(ml_dtypes.bfloat16) if v.dtype == np.uint16 else v for k, v in tensors.items()
    }
    shapes = param_shapes(config.build())
    names = {path: path for path in traverse_util.flatten_dict(shapes, sep="/")}
    return config, to_params(tensors, names, shapes, str(index.parent), torch=False)


def _open_arrays(index: epath.Path) -> dict[str, Any]:
    metadata = _metadata(index)
    if metadata:
        paths = ([k["key"] for k in v["key_metadata"]] for v in metadata["tree_metadata"].values())
        leaves = {"/".join(path[1:]): None for path in paths if path[0] == "target"}
    else:
        target = _msgpack_tree(index)["target"]
        leaves = traverse_util.flatten_dict(target, is_leaf=lambda _, x: "driver" in x, sep="/")
    return {
        name: (
            leaf
            if isinstance(leaf, np.ndarray)
            else _open_array(index, metadata, f"target.{name.replace('/', '.')}")
        )
        for name, leaf in leaves.items()
    }


def _metadata(index: epath.Path) -> dict[str, Any]:
    """Returns Orbax's newer kind of index, or nothing if `index` is a msgpack file."""
    return json.loads(index.read_bytes()) if index.name == "_METADATA" else {}


def _msgpack_tree(index: epath.Path) -> dict[str, Any]:
    tree = serialization.msgpack_restore(index.read_bytes())
    return tree.get("optimizer", tree)


def _open_array(
    index: epath.Path, metadata: Mapping[str, Any], name: str
) -> tensorstore.TensorStore:
    # Look beside the index: the path in a leaf is stale if the checkpoint has been moved.
    base = f"{index.parent}/" if "://" in str(index) else f"{index.parent.as_uri()}/"
    spec = {
        "driver": "zarr3" if metadata.get("use_zarr3") else "zarr",
        "kvstore": {"driver": "ocdbt", "base": base} if metadata.get("use_ocdbt") else base,
        "path": name,
    }
    return tensorstore.open(spec).result()


def _config(tensors: Mapping[str, np.ndarray]) -> T5Config:
    """Infers the sizes, which T5X does not store. Only the first T5 is ungated or tied."""
    vocab_size, embed_dim = tensors["token_embedder/embedding"].shape
    num_heads, num_buckets = tensors["encoder/relpos_bias/rel_embedding"].shape
    gated = "encoder/layers_0/mlp/wi_0/kernel" in tensors
    tied = "decoder/logits_dense/kernel" not in tensors
    stacks = [name.partition("/")[0] for name in tensors if name.endswith("/mlp/wo/kernel")]
    return T5Config(
        vocab_size=vocab_size,
        embed_dim=embed_dim,
        num_heads=num_heads,
        head_dim=len(tensors["encoder/layers_0/attention/out/kernel"]) // num_heads,
        mlp_dim=len(tensors["encoder/layers_0/mlp/wo/kernel"]),
        num_encoder_layers=stacks.count("encoder"),
        num_decoder_layers=stacks.count("decoder"),
        activation="gelu" if gated else "relu",
        gated=gated,
        tie_embeddings=tied,
        scale_output=tied,
        num_buckets=num_buckets,
    )
