"""Counts a step's useful FLOPs, from which the logs report model FLOPs utilisation."""

from collections.abc import Collection

import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jax import Array

from ringkas.devices.backend import Backend
from ringkas.models.layers import Attention, Dense
from ringkas.models.network import NetworkConfig, param_shapes
from ringkas.train.batches import Batch


def step_flops(config: NetworkConfig, batch: Batch, frozen: Collection[str] = ()) -> Array:
    """Returns the FLOPs of a step's matmuls, forward and backward.

    Padding and rematerialisation are waste, and do not count. `frozen` groups need no gradient of
    their own, and their adapters are too small to count.
    """
    sources = batch.source_packing.lengths.astype(jnp.float32)
    targets = batch.target_packing.lengths.astype(jnp.float32)
    source, target = sources.sum(), targets.sum()
    pairs = {  # Of a query and a key that it attends to.
        "encoder": (sources * sources).sum(),
        "cross_attention": (sources * targets).sum(),
        "decoder": batch.positions.sum(dtype=jnp.float32) + target,
    }
    shares = {group: 2 / 3 if group in frozen else 1.0 for group in config.param_groups}
    per_source = 0.0
    per_target = shares[config.head_group] * config.embed_dim * config.vocab_size
    per_pair = dict.fromkeys(pairs, 0)
    for path, kernel in flatten_dict(param_shapes(config.build(Backend()))).items():
        group = config.group_of(path)
        if group == "head" or not Dense.is_kernel(path):
            continue
        is_kv = Attention.is_kv_kernel(path)
        if group == "encoder" or (group == "cross_attention" and is_kv):
            per_source += shares[group] * kernel.size
        else:
            per_target += shares[group] * kernel.size
        if is_kv:  # Keys and values each enter one more matmul.
            per_pair[group] += kernel.shape[1]
    attention = sum(pairs[group] * float(width) for group, width in per_pair.items())
    return 6 * (source * per_source + target * per_target + attention)
