"""Reads a transformers model's tensors, and converts named tensors to our parameter tree."""

import tempfile
from collections.abc import Mapping, Sequence

import numpy as np
import safetensors
from etils import epath
from flax import traverse_util

from ringkas.checkpoints.torch_file import DamagedTorchFile, read_torch_file
from ringkas.errors import UserError
from ringkas.files import is_remote, open_binary
from ringkas.hub import ModelFiles
from ringkas.models.network import Params

Tensors = dict[str, np.ndarray]

_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_DTYPES = {"F64", "F32", "F16", "BF16", "I64"}

# transformers' plain GELU is exact. Ours, like JAX's, is the tanh approximation.
_ACTIVATIONS = {
    "gelu": "exact_gelu",
    "gelu_new": "gelu",
    "gelu_pytorch_tanh": "gelu",
    "relu": "relu",
    "silu": "silu",
}


def is_transposed(path: str) -> bool:
    """Whether torch stores our parameter `path` transposed, as it does every dense kernel."""
    return path.endswith(("/kernel", "/rel_embedding"))


def our_activation(name: str) -> str:
    return _ACTIVATIONS.get(name, name)


def their_activation(name: str) -> str:
    return next(theirs for theirs, ours in _ACTIVATIONS.items() if ours == name)


def weights_and_biases(ours: str, theirs: str, modules: Mapping[str, str]) -> dict[str, str]:
    """Names the tensors of dense layers and norms. `modules` lie below the two prefixes."""
    found = {}
    for module, their_module in modules.items():
        path, name, dense = f"{ours}/{module}", f"{theirs}.{their_module}", "norm" not in module
        found[f"{path}/{'kernel' if dense else 'scale'}"] = f"{name}.weight"
        found[f"{path}/bias"] = f"{name}.bias"
    return found


def drop_tied_copies(tensors: Tensors, name: str, copies: Sequence[str]) -> Tensors:
    """Keeps a tied matrix only under `name`. A tensor in `copies` that differs from it stays."""
    kept = dict(tensors)
    for copy in filter(tensors.__contains__, copies):
        if np.array_equal(kept.setdefault(name, kept[copy]), kept[copy]):
            del kept[copy]
    return kept


def read_tensors(files: ModelFiles) -> Tensors:
    """Reads all the tensors, from safetensors or torch files, whole or in shards."""
    path = files.require(*_FILES)
    if path.suffix != ".json":
        return _read_file(path, files.cure)
    tensors: Tensors = {}
    for shard in sorted(set(files.json(path.name).get("weight_map", {}).values())):
        tensors |= _read_file(files.require(shard), files.cure)
    return tensors


def _read_file(path: epath.Path, cure: str) -> Tensors:
    try:
        if path.suffix == ".bin":
            with open_binary(path) as file:
                return read_torch_file(file)
        if not is_remote(path):
            return _read_safetensors(path, origin=path)
        with tempfile.NamedTemporaryFile() as copy:  # `safe_open` knows no buckets.
            path.copy(copy.name, overwrite=True)
            return _read_safetensors(epath.Path(copy.name), origin=path)
    except (safetensors.SafetensorError, DamagedTorchFile) as error:
        raise UserError(f"{path} cannot be read as weights: {error}. {cure}") from error


def _read_safetensors(path: epath.Path, origin: epath.Path) -> Tensors:
    with safetensors.safe_open(path, framework="numpy") as file:
        names = file.keys()
        if unknown := {file.get_slice(name).get_dtype() for name in names} - _DTYPES:
            raise UserError(
                f"{origin} holds {min(unknown)} tensors. Use weights that are not quantised."
            )
        return {name: file.get_tensor(name) for name in names}


def to_params(
    tensors: Tensors, names: Mapping[str, str], shapes: Params, origin: str, *, torch: bool
) -> Params:
    """Returns a float32 parameter tree, and refuses a missing, extra or misshapen tensor.

    `names` is keyed by our paths, such as `encoder/encoder_norm/scale`. `origin` is for messages.
    `torch` says that kernels are stored transposed.
    """
    if extra := sorted(tensors.keys() - set(names.values())):
        raise UserError(f"{origin} has a tensor that its configuration has no use for: {extra[0]}.")
    params = {}
    expected = traverse_util.flatten_dict(shapes, sep="/")
    for path, name in names.items():
        transposed = torch and is_transposed(path)
        if name not in tensors:
            raise UserError(f"{origin} lacks the tensor {name}, which its configuration needs.")
        shape = expected[path].shape[::-1] if transposed else expected[path].shape
        if tensors[name].shape != shape:
            raise UserError(
                f"The tensor {name} of {origin} has shape {tensors[name].shape}, "
                f"but its configuration needs {shape}."
            )
        params[path] = np.asarray(tensors[name].T if transposed else tensors[name], np.float32)
    return traverse_util.unflatten_dict(params, sep="/")
