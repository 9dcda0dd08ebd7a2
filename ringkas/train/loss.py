"""A batch's loss, and its gradient summed over microbatches."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ringkas.models.layers import Dropout
from ringkas.models.network import Network, Params
from ringkas.train.batches import FIELD_GROUPS, GROUPS, Batch


class _Targets(NamedTuple):
    decoded: Array  # [batch, tokens, embed]
    labels: Array  # [batch, tokens]
    weights: Array


_Losses = tuple[Array, Array]  # The weighted sum, and each token's loss, which has no gradient.
_Loss = Callable[[Params, Array, Array, Array], _Losses]


def loss_and_gradients(
    params: Params,
    network: Network,
    batch: Batch,
    key: Array,
    dropout_rate: float,
    label_smoothing: float,
    loss_weights: Mapping[str, float] | None = None,
    complete: Callable[[Params], Params] = dict,
) -> tuple[Array, Params, dict[str, Array]]:
    """Returns a step's loss, its gradients, and each field's mean loss, or -1 if it has no token.

    Tokens are weighted over the whole step, so the microbatches' sum needs no scaling. If
    `params` are only the trained ones, `complete` adds the others.
    """
    weights, count = token_weights(batch, loss_weights or {}), len(batch.source)

    def microbatch(index: Array | int) -> tuple[Array, Params, Array]:
        rows, own = jax.tree.map(lambda x: jnp.asarray(x)[index], (batch, weights))
        sides = zip(jax.random.split(key), (rows.source_packing, rows.target_packing), strict=True)
        dropouts = [Dropout.create(k, dropout_rate, rows.numbers, packing) for k, packing in sides]
        given: Any = network, rows, own, label_smoothing, *dropouts
        differentiated = jax.value_and_grad(lambda x: _loss(complete(x), *given), has_aux=True)
        (loss, of_tokens), gradients = differentiated(params)
        return loss, gradients, _group_sums(rows.fields, of_tokens)

    def add(index: Array, sums: Any) -> Any:
        return jax.tree.map(jnp.add, sums, microbatch(index))

    zeros = jnp.zeros(()), jax.tree.map(jnp.zeros_like, params), jnp.zeros(GROUPS)
    loss, gradients, sums = microbatch(0) if count == 1 else lax.fori_loop(0, count, add, zeros)
    sizes = _group_sums(batch.fields, 1)
    means = jnp.where(sizes > 0, sums / jnp.maximum(sizes, 1), -1)
    return loss, gradients, {field: means[group] for field, group in FIELD_GROUPS.items()}


def token_weights(batch: Batch, loss_weights: Mapping[str, float]) -> Array:
    """Returns weights that make the loss a sum of the groups' means.

    Each mean counts by the share of the step's articles whose task has that group. So a mixture's
    rates weight its loss, and in a single multi-task every field counts in full, or as
    `loss_weights` says.
    """
    shares = batch.group_draws.sum((0, 1)) / batch.numbers.size
    scales = np.ones(GROUPS, np.float32)
    scales[[FIELD_GROUPS[field] for field in loss_weights]] = list(loss_weights.values())
    return (shares * scales / jnp.maximum(_group_sums(batch.groups, 1), 1))[batch.groups]


def _group_sums(groups: Array, values: Array | int) -> Array:
    """Returns the sum of the values in each group, [GROUPS]."""
    members = groups.ravel() == jnp.arange(GROUPS)[:, None]
    return jnp.where(members, jnp.ravel(values), 0).sum(-1)


def token_losses(params: Params, network: Network, rows: Batch) -> Array:
    """Returns each token's cross-entropy in one microbatch, without dropout or smoothing."""
    inputs = rows.source, rows.source_packing, rows.tokens, rows.positions, rows.target_packing
    decoded = network.bind({"params": params}).teacher_forced(*inputs)
    return cross_entropy(params, network, decoded, rows.labels, jnp.ones(rows.labels.shape), 0)[1]


def _loss(
    params: Params,
    network: Network,
    rows: Batch,
    weights: Array,
    label_smoothing: float,
    source_dropout: Dropout,
    target_dropout: Dropout,
) -> _Losses:
    """Runs one microbatch through the network, and returns its cross-entropy."""
    inputs = rows.source, rows.source_packing, rows.tokens, rows.positions, rows.target_packing
    bound = network.bind({"params": params})
    decoded = bound.teacher_forced(*inputs, source_dropout, target_dropout)
    return cross_entropy(params, network, decoded, rows.labels, weights, label_smoothing)


def cross_entropy(
    params: Params,
    network: Network,
    decoded: Array,
    labels: Array,
    weights: Array,
    smoothing: float,
) -> _Losses:
    """Returns the weighted cross-entropy, and each token's. Few logits exist at once."""

    def loss(head: Params, decoded: Array, labels: Array, weights: Array) -> _Losses:
        logits = network.bind({"params": head}).logits(decoded)
        losses = _token_losses(logits.reshape(-1, logits.shape[-1]), labels.ravel(), smoothing)
        return (losses * weights.ravel()).sum(), lax.stop_gradient(losses).reshape(labels.shape)

    config = network.config
    head, targets = config.select(params, config.head_group), _Targets(decoded, labels, weights)
    tokens = labels.shape[1]  # A row is one device's.
    if (count := min(tokens, -(-tokens * config.vocab_size // network.backend.max_logits))) > 1:
        rounded = jax.tree.map(network.backend.as_activation, head)  # Once for all chunks.
        return _chunked_loss(loss, count, rounded, targets)
    return loss(head, *targets)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _token_losses(logits: Array, labels: Array, smoothing: float) -> Array:
    """Returns each token's cross-entropy. Its gradient takes one more pass over the logits."""
    return _token_losses_forward(logits, labels, smoothing)[0]


def _token_losses_forward(logits: Array, labels: Array, smoothing: float) -> tuple[Array, Any]:
    log_z = jax.nn.logsumexp(logits, -1)
    expected = (_soft_labels(labels, logits.shape[-1], smoothing) * logits).sum(-1)
    return log_z - expected, (logits, labels, log_z)


def _token_losses_backward(smoothing: float, saved: Any, scale: Array) -> tuple[Array, None]:
    logits, labels, log_z = saved
    wanted = _soft_labels(labels, logits.shape[-1], smoothing)
    return (jnp.exp(logits - log_z[..., None]) - wanted) * scale[..., None], None


def _soft_labels(labels: Array, vocab: int, smoothing: float) -> Array:
    """Returns [..., vocab] probabilities, which XLA computes in place and never stores."""
    return (1 - smoothing) * (jnp.arange(vocab) == labels[..., None]) + smoothing / vocab


_token_losses.defvjp(_token_losses_forward, _token_losses_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _chunked_loss(loss: _Loss, count: int, head: Params, targets: _Targets) -> _Losses:
    """Sums `loss` over `count` slices of the token axis."""
    values, of_tokens = lax.map(lambda chunk: loss(head, *chunk), _split(targets, count))
    return values.sum(), _join(of_tokens, targets)


def _chunked_forward(
    loss: _Loss, count: int, head: Params, targets: _Targets
) -> tuple[_Losses, Any]:
    """Takes each chunk's gradient with its loss, so no logits are kept or computed twice."""

    def add(sums: Params, chunk: _Targets) -> tuple[Params, Any]:
        value, (of_head, of_decoded) = jax.value_and_grad(loss, (0, 1), has_aux=True)(head, *chunk)
        return jax.tree.map(jnp.add, sums, of_head), (*value, of_decoded)

    zeros = jax.tree.map(jnp.zeros_like, head)
    of_head, (values, of_tokens, of_decoded) = lax.scan(add, zeros, _split(targets, count))
    return (values.sum(), _join(of_tokens, targets)), (of_head, _join(of_decoded, targets))


def _chunked_backward(_: _Loss, __: int, gradients: Any, scales: _Losses) -> tuple[Params, object]:
    of_head, of_decoded = jax.tree.map(lambda x: x * scales[0].astype(x.dtype), gradients)
    return of_head, _Targets(of_decoded, None, None)  # type: ignore[arg-type]


def _split(targets: _Targets, count: int) -> _Targets:
    """Maps each [batch, tokens, ...] to [count, batch, tokens / count, ...], with padding."""

    def split(x: Array) -> Array:
        x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % count), *[(0, 0)] * (x.ndim - 2)])
        return x.reshape(len(x), count, -1, *x.shape[2:]).swapaxes(0, 1)

    return jax.tree.map(split, targets)


def _join(chunks: Array, targets: _Targets) -> Array:
    """Undoes `_split` for one array."""
    batch, length = targets.labels.shape
    return chunks.swapaxes(0, 1).reshape(batch, -1, *chunks.shape[3:])[:, :length]


_chunked_loss.defvjp(_chunked_forward, _chunked_backward)
