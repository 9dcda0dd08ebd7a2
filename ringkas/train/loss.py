"""The weighted cross-entropy, and its gradient summed over microbatches."""

import jax
import jax.numpy as jnp
from jax import Array

from ringkas.models.dropout import NO_DROPOUT, Dropout
from ringkas.models.network import Network, Params
from ringkas.train.batches import GROUPS, NO_LOSS, Batch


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
    logits = network.apply(
        {"params": params}, batch.source, batch.source_mask, batch.tokens, batch.positions, dropout
    )
    assert isinstance(logits, Array)
    # A comparison, not a gather: its gradient fuses with the softmax's and needs no scatter.
    is_label = jnp.arange(logits.shape[-1]) == batch.labels[..., None]
    wanted = (1 - label_smoothing) * is_label + label_smoothing / logits.shape[-1]
    losses = jax.nn.logsumexp(logits, -1) - (wanted * logits).sum(-1)
    return (losses * weights).sum()


def loss_and_gradients(
    params: Params,
    network: Network,
    microbatches: Batch,
    key: Array,
    dropout_rate: float,
    label_smoothing: float,
) -> tuple[Array, Params]:
    """`microbatches` has a leading axis. The weights span the step, so the parts simply add."""
    weights = token_weights(microbatches.groups)

    def part(index: Array | int) -> tuple[Array, Params]:
        own = jax.tree.map(lambda x: jnp.asarray(x)[index], (microbatches, weights))
        dropout = Dropout.from_key(jax.random.fold_in(key, index), dropout_rate)
        return jax.value_and_grad(batch_loss)(params, network, *own, dropout, label_smoothing)

    count = len(microbatches.source)
    if count == 1:
        return part(0)
    zeros = jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)
    return jax.lax.fori_loop(0, count, lambda i, sums: jax.tree.map(jnp.add, sums, part(i)), zeros)
