"""Teacher-forced scoring: the log-probability of given targets, in training's packed batches."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ringkas.devices import partitioning
from ringkas.devices.backend import DECODE_BATCH
from ringkas.devices.hardware import Hardware
from ringkas.devices.memory import memory_explained
from ringkas.models.network import Network, NetworkConfig, Params
from ringkas.progress import progress
from ringkas.train.batches import NO_LOSS, Batch, Batches
from ringkas.train.loss import microbatch_loss
from ringkas.train.sampling import INDEX, Examples
from ringkas.train.shapes import Layout
from ringkas.vocabulary.base import Vocabulary


@memory_explained("Lower Hardware.decode_batch_size.")
def score_targets(
    config: NetworkConfig,
    vocabulary: Vocabulary,
    params: Params,
    hardware: Hardware,
    pairs: Sequence[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Returns the log-probability of each (source, target) pair's target, as T5X's `score_batch`.

    It is a sum over the tokens after the forced prefix, with the end token. Every host calls it.
    """
    scores = np.zeros(len(pairs))
    if not pairs:
        return scores
    mesh, backend = hardware.mesh(), hardware.backend()
    network = config.build(backend.on_mesh(mesh, hardware.fully_sharded))
    layout = Layout.of(mesh, backend)
    most = hardware.decode_batch_size or DECODE_BATCH
    per_device = min(most, math.ceil(len(pairs) / layout.devices))
    size = per_device * layout.devices
    batches = Batches([Examples.of(pairs)], vocabulary, size, seed=0, layout=layout)
    # One epoch holds every pair. The last batch is filled up with repeats.
    for step in progress(range(batches.sampler.steps_per_epoch), "scoring", delay=2, leave=False):
        batch = batches(step)
        placed = partitioning.device_put(batch, partitioning.batch_sharding(mesh, axis=1))
        losses = np.asarray(_losses(network, params, placed), np.float64)
        last_tokens = batch.target_packing.lengths.cumsum(-1) - 1
        running_sums = np.take_along_axis(losses.cumsum(-1), last_tokens, axis=-1)
        indices = batches.sampler.draws(step)[batch.numbers, INDEX]
        scores[indices] = -np.diff(running_sums, prepend=0)
    return scores


@functools.partial(jax.jit, static_argnums=0)
def _losses(network: Network, params: Params, batch: Batch) -> Array:
    """Returns each token's loss, [microbatches, devices, tokens], whole on every host."""
    weights = jnp.ones(batch.labels.shape[1:])
    _, losses = lax.map(lambda rows: microbatch_loss(params, network, rows, weights), batch)
    counted = jnp.where(batch.groups == NO_LOSS, 0, losses)
    return partitioning.constrain(counted, network.backend.mesh, ("", "", ""))
