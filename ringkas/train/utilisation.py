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
    source, target = sources.sum(), config.target_streams * targets.sum()
    # Pairs of a query and a key that it attends to.
    in_sources = (sources * sources).sum() * (0.5 if config.is_causal else 1)
    across = config.target_streams * (sources * targets).sum()
    in_targets = config.target_streams * batch.positions.sum(dtype=jnp.float32) + target
    pairs = {"encoder": in_sources, "cross_attention": across, "decoder": in_targets}
    tokens = {"encoder": source, "cross_attention": target, "decoder": target}
    kv_tokens = tokens | {"cross_attention": source}
    if "cross_attention" not in config.param_groups:  # The decoder's attention reads both.
        pairs["decoder"] += across
        kv_tokens["decoder"] += source
    if not config.has_encoder:
        pairs["decoder"] += in_sources
        tokens["decoder"] += source

    shares = {group: 2 / 3 if group in frozen else 1.0 for group in config.param_groups}
    per_token, per_kv_token, per_pair = (dict.fromkeys(pairs, 0.0) for _ in range(3))
    for path, kernel in flatten_dict(param_shapes(config.build(Backend()))).items():
        group = config.group_of(path)
        if group == "head" or not Dense.is_kernel(path):
            continue
        counted = per_kv_token if Attention.is_kv_kernel(path) else per_token
        counted[group] += shares[group] * kernel.size
        if Attention.is_query_kernel(path):  # A pair's score, and its share of a value.
            per_pair[group] += 2 * kernel.shape[1]
    layers = sum(
        tokens[x] * per_token[x] + kv_tokens[x] * per_kv_token[x] + pairs[x] * per_pair[x]
        for x in pairs
    )
    per_logits = shares[config.head_group] * config.embed_dim * config.vocab_size
    return 6 * (layers + targets.sum() * per_logits)
