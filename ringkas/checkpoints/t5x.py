"""Reads the weights of a T5X checkpoint, in its native, Orbax or OCDBT format."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np
import tensorstore
from etils import epath
from flax import serialization, traverse_util

from ringkas.checkpoints.run_folder import checkpoint_steps
from ringkas.checkpoints.tensors import to_params
from ringkas.errors import UserError
from ringkas.files import absolute
from ringkas.models.network import Params, param_shapes
from ringkas.models.t5 import T5Config

_INDEXES = ("checkpoint", "state/checkpoint", "state/_METADATA")


def find_t5x(path: epath.PathLike) -> epath.Path | None:
    """Returns the index file of the T5X checkpoint at `path`, or of the newest one in it."""
    folder = absolute(path)
    if not folder.is_dir():
        return folder if folder.name == "checkpoint" and folder.exists() else None
    if (folder / "config.json").exists() and not checkpoint_steps(folder):
        return None  # TensorFlow leaves a file named `checkpoint` in some transformers folders.
    if steps := checkpoint_steps(folder):
        folder = folder / f"checkpoint_{steps[-1]}"
    return next((folder / name for name in _INDEXES if (folder / name).exists()), None)


def t5x_gin_config(index: epath.Path) -> str:
    """Returns the `config.gin` that T5X wrote beside the checkpoint, or "" if there is none."""
    file = _checkpoint_folder(index).parent / "config.gin"
    return file.read_text() if file.exists() else ""


def t5x_step(path: epath.PathLike | None) -> int:
    """Returns the step at which T5X saved the checkpoint at `path`, or 0 if it is none of T5X's."""
    if not path or not (index := find_t5x(path)):
        return 0
    if named := re.fullmatch(r"checkpoint_(\d+)", _checkpoint_folder(index).name):
        return int(named[1])
    try:
        if metadata := _metadata(index):
            return int(_open_array(index, metadata, "state.step").read().result())
        return int(_msgpack_tree(index)["state"]["step"])
    except (ValueError, LookupError, TypeError):  # A file of weights alone has no step.
        return 0


def _checkpoint_folder(index: epath.Path) -> epath.Path:
    return index.parent.parent if index.parent.name == "state" else index.parent


def load_t5x_config(index: epath.Path) -> T5Config:
    """Reads only the shapes of the arrays."""
    return _load(index, lambda array: np.broadcast_to(np.float32(0), array.shape))[0]


def load_t5x(index: epath.Path) -> tuple[T5Config, Params]:
    return _load(index, np.asarray)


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
