"""Fills CTranslate2's specs of single layers from our parameters, with int8 weights."""

from typing import Any

import numpy as np
from ctranslate2 import specs

from ringkas.models.network import Params

ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELUTanh,
    "exact_gelu": specs.Activation.GELU,
    "silu": specs.Activation.SWISH,
}


def set_attention(spec: Any, attention: Params, norm: Params | None = None) -> None:
    """CTranslate2 fuses the projections that read the same input."""
    query, key, value, out = (attention[name] for name in ("query", "key", "value", "out"))
    is_cross = len(spec.linear) == 3
    groups = [[query], [key, value], [out]] if is_cross else [[query, key, value], [out]]
    for linear, group in zip(spec.linear, groups, strict=True):
        set_dense(linear, *group)
    if norm:
        set_norm(spec.layer_norm, norm)


def set_dense(spec: Any, *layers: Params) -> None:
    matrix = np.concatenate([layer["kernel"].T for layer in layers])
    spec.weight, spec.weight_scale = quantised(matrix)
    if "bias" in layers[0]:
        spec.bias = np.concatenate([layer["bias"] for layer in layers])


def quantised(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a matrix in int8, and a scale for each row.

    An x86 CPU without VNNI multiplies two adjacent weights by unsigned bytes, and clips their sum
    to 16 bits. So each pair's sum must fit a byte too.
    """
    pairs = np.add.reduceat(matrix, np.arange(0, matrix.shape[1], 2), axis=1)
    largest = np.maximum(np.abs(matrix).max(1), np.abs(pairs).max(1)).astype(np.float32)
    scale = 127 / np.maximum(largest, 1e-12)
    return np.rint(matrix * scale[:, None]).astype(np.int8, order="C"), scale


def set_norm(spec: Any, norm: Params, offset: float = 0.0) -> None:
    spec.gamma = norm["scale"] + np.float32(offset)
    if "bias" in norm:
        spec.beta = norm["bias"]
