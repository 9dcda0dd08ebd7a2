"""A batch's loss, and its gradient summed over microbatches."""

import jax
import jax.numpy as jnp
from jax import Array

from ringkas.models.dropout import NO_DROPOUT, Dropout
from ringkas.models.network import Network, Params
from ringkas.train.batches import GROUPS, NO_LOSS, Batch
from ringkas.train.cross_entropy import cross_entropy


def token_weights(groups: Array) -> Array:
    """One over the size of each token's group."""
    sizes = (groups[..., None] == jnp.arange(GROUPS)).reshape(-1, GROUPS).sum(0)
    return (groups != NO_LOSS) / sizes[groups]


def batch_loss(
    params: Params,
    network: Network,
    batch: Batch,
    weights: Array,
    dropout: Dropout = NO_DROPOUT,
    label_smoothing: float = 0.0,
) -> Array:
    inputs = batch.source, batch.source_mask, batch.tokens, batch.positions
    decoded = network.bind({"params": params}).teacher_forced(*inputs, dropout)
    return cross_entropy(params, network, decoded, batch.labels, weights, label_smoothing)


def loss_and_gradients(
    params: Params,
    network: Network,
    microbatches: Batch,
    key: Array,
    dropout_rate: float,
    label_smoothing: float,
    cuts: int = 1,
) -> tuple[Array, Params]:
    """`microbatches` has a leading axis. The weights span the step, so the parts simply add.

    Each microbatch goes through in `cuts` parts, which saves memory and changes no dropout mask.
    """
    count = len(microbatches.source) * cuts
    microbatches = jax.tree.map(lambda x: x.reshape(count, -1, x.shape[-1]), microbatches)
    weights = token_weights(microbatches.groups)

    def part(index: Array | int) -> tuple[Array, Params]:
        own = jax.tree.map(lambda x: jnp.asarray(x)[index], (microbatches, weights))
        dropout = Dropout.from_key(
            jax.random.fold_in(key, index // cuts), dropout_rate, index % cuts
        )
        return jax.value_and_grad(batch_loss)(params, network, *own, dropout, label_smoothing)

    if count == 1:
        return part(0)
    zeros = jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)
    return jax.lax.fori_loop(0, count, lambda i, sums: jax.tree.map(jnp.add, sums, part(i)), zeros)
