"""A batch's loss, and its gradient summed over microbatches."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array, lax

from ringkas.devices.backend import Backend
from ringkas.models.layers import NO_DROPOUT, Dropout
from ringkas.models.network import Network, Params
from ringkas.models.tuning import join
from ringkas.train.batches import FIRST_FIELD, GROUPS, NO_LOSS, Batch


class _Targets(NamedTuple):
    decoded: Array  # [batch, tokens, embed]
    labels: Array  # [batch, tokens]
    weights: Array  # [batch, tokens]


class LossParts(NamedTuple):
    """A step's unweighted loss in parts, for the log."""

    by_field: Array  # [fields]: the mean over each one's tokens, or -1 if it has none
    by_article: Array  # [batch]: the sum over each one's tokens
    article_tokens: Array  # [batch]


_Losses = tuple[Array, Array]  # The weighted sum, and each token's loss, which has no gradient.
_Loss = Callable[[Params, _Targets], _Losses]


def loss_and_gradients(
    params: Params,
    network: Network,
    batch: Batch,
    key: Array,
    dropout_rate: float,
    label_smoothing: float,
    complete: Callable[[Params], Params] = dict,
) -> tuple[Array, Params, LossParts]:
    """Returns a step's loss, its gradients, and its parts.

    Tokens are weighted over the whole step, so the microbatches' sum needs no scaling. If
    `params` are only the trained ones, `complete` adds the others.
    """
    weights, articles = token_weights(batch), batch.numbers.size

    def microbatch(index: Array | int) -> tuple[Array, Params, Array, Array]:
        rows, row_weights = jax.tree.map(lambda x: jnp.asarray(x)[index], (batch, weights))
        source_key, target_key = jax.random.split(key)
        source_dropout = Dropout.create(source_key, dropout_rate, rows.numbers, rows.source_packing)
        target_dropout = Dropout.create(target_key, dropout_rate, rows.numbers, rows.target_packing)

        def loss_of(trained: Params) -> _Losses:
            whole = complete(trained)
            return microbatch_loss(
                whole, network, rows, row_weights, label_smoothing, source_dropout, target_dropout
            )

        (loss, of_tokens), gradients = jax.value_and_grad(loss_of, has_aux=True)(params)
        by_field = _group_sums(rows.fields, of_tokens)
        return loss, gradients, by_field, _article_sums(rows, of_tokens, articles)

    def add(index: Array, sums: Any) -> Any:
        return jax.tree.map(jnp.add, sums, microbatch(index))

    if len(batch.source) == 1:
        loss, gradients, field_sums, article_sums = microbatch(0)
    else:
        zeros = (
            jnp.zeros(()),
            jax.tree.map(jnp.zeros_like, params),
            jnp.zeros(GROUPS),
            jnp.zeros(articles),
        )
        loss, gradients, field_sums, article_sums = lax.fori_loop(0, len(batch.source), add, zeros)
    sizes = _group_sums(batch.fields, 1)
    means = jnp.where(sizes > 0, field_sums / jnp.maximum(sizes, 1), -1)
    parts = LossParts(means[FIRST_FIELD:], article_sums, _article_sums(batch, 1, articles))
    return loss, gradients, parts


def token_weights(batch: Batch) -> Array:
    """Returns [microbatches, devices, tokens] weights that make the loss a sum of groups' means.

    Each mean counts by the share of the step's articles whose task has that group. So a mixture's
    rates weight its loss, and in a single multi-task every field counts in full, or as
    LOSS_WEIGHTS says.
    """
    shares = batch.group_draws.sum((0, 1)) / batch.numbers.size
    by_group = shares / jnp.maximum(_group_sums(batch.groups, 1), 1)
    return by_group[batch.groups]


def _group_sums(groups: Array, values: Array | int, count: int = GROUPS) -> Array:
    """Returns the sum of the values in each group, [count]."""
    members = groups.ravel() == jnp.arange(count)[:, None]
    return jnp.where(members, jnp.ravel(values), 0).sum(-1)


def _article_sums(rows: Batch, values: Array | int, articles: int) -> Array:
    """Sums a value of each token that is learned, by its article's place in the global batch."""
    lengths = rows.target_packing.lengths[..., None]
    stops, places = lengths.cumsum(-2), jnp.arange(rows.fields.shape[-1])
    is_own = (stops - lengths <= places) & (places < stops)  # [..., articles in a row, tokens]
    learned = jnp.where(rows.fields == NO_LOSS, 0, values)[..., None, :]
    return _group_sums(rows.numbers, jnp.where(is_own, learned, 0).sum(-1), articles)


def microbatch_loss(
    params: Params,
    network: Network,
    rows: Batch,
    weights: Array,
    label_smoothing: float = 0.0,
    source_dropout: Dropout = NO_DROPOUT,
    target_dropout: Dropout = NO_DROPOUT,
) -> _Losses:
    """Returns one microbatch's weighted cross-entropy, and each token's, as [devices, tokens]."""
    decoded = network.bind({"params": params}).teacher_forced(
        source=rows.source,
        source_packing=rows.source_packing,
        tokens=rows.tokens,
        positions=rows.positions,
        target_packing=rows.target_packing,
        source_dropout=source_dropout,
        target_dropout=target_dropout,
    )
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

    config, backend = network.config, network.backend
    flat = flatten_dict(config.select(params, config.head_group))
    # The adapter of tied embeddings holds ids, which can be neither rounded nor differentiated.
    ids = {path: x for path, x in flat.items() if jnp.issubdtype(x.dtype, jnp.integer)}
    head = unflatten_dict({path: x for path, x in flat.items() if path not in ids})

    def loss(head: Params, chunk: _Targets) -> _Losses:
        logits = network.bind({"params": join(head, unflatten_dict(ids))}).logits(chunk.decoded)
        logits = logits.reshape(-1, logits.shape[-1])
        losses = _token_losses(backend, smoothing, logits, chunk.labels.ravel())
        total = (losses * chunk.weights.ravel()).sum()
        return total, lax.stop_gradient(losses).reshape(chunk.labels.shape)

    targets = _Targets(decoded, labels, weights)
    tokens = labels.shape[1]  # A row is one device's.
    count = min(tokens, math.ceil(tokens * config.vocab_size / backend.max_logits))
    if count == 1:
        return loss(head, targets)
    rounded = jax.tree.map(backend.as_activation, head)  # Once for all chunks.
    return _chunked_loss(loss, count, rounded, targets)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _token_losses(backend: Backend, smoothing: float, logits: Array, labels: Array) -> Array:
    """Maps [tokens, vocab] to each token's cross-entropy. The gradient takes one more pass."""
    return _token_losses_forward(backend, smoothing, logits, labels)[0]


def _token_losses_forward(
    backend: Backend, smoothing: float, logits: Array, labels: Array
) -> tuple[Array, Any]:
    log_z = backend.logsumexp(logits)
    expected = (_soft_labels(labels, logits.shape[-1], smoothing) * logits).sum(-1)
    return log_z - expected, (logits, labels, log_z)


def _token_losses_backward(
    _: Backend, smoothing: float, saved: Any, scale: Array
) -> tuple[Array, None]:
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
    values, of_tokens = lax.map(lambda chunk: loss(head, chunk), _split(targets, count))
    return values.sum(), _join(of_tokens, targets)


def _chunked_forward(
    loss: _Loss, count: int, head: Params, targets: _Targets
) -> tuple[_Losses, Any]:
    """Takes each chunk's gradient with its loss, so no logits are kept or computed twice."""

    def add(sums: Params, chunk: _Targets) -> tuple[Params, Any]:
        def chunk_loss(head: Params, decoded: Array) -> _Losses:
            return loss(head, chunk._replace(decoded=decoded))

        with_gradients = jax.value_and_grad(chunk_loss, argnums=(0, 1), has_aux=True)
        (value, of_tokens), (of_head, of_decoded) = with_gradients(head, chunk.decoded)
        return jax.tree.map(jnp.add, sums, of_head), (value, of_tokens, of_decoded)

    zeros = jax.tree.map(jnp.zeros_like, head)
    of_head, (values, of_tokens, of_decoded) = lax.scan(add, zeros, _split(targets, count))
    losses = values.sum(), _join(of_tokens, targets)
    return losses, (of_head, _join(of_decoded, targets))


def _chunked_backward(_: _Loss, __: int, gradients: Any, scales: _Losses) -> tuple[Params, object]:
    of_head, of_decoded = jax.tree.map(lambda x: x * scales[0].astype(x.dtype), gradients)
    return of_head, _Targets(of_decoded, None, None)  # type: ignore[arg-type]


def _split(targets: _Targets, count: int) -> _Targets:
    """Maps each [batch, tokens, ...] to [count, batch, tokens / count, ...], with padding."""

    def split(x: Array) -> Array:
        padding = [(0, 0)] * x.ndim
        padding[1] = 0, -x.shape[1] % count
        x = jnp.pad(x, padding)
        return x.reshape(len(x), count, -1, *x.shape[2:]).swapaxes(0, 1)

    return jax.tree.map(split, targets)


def _join(chunks: Array, targets: _Targets) -> Array:
    """Undoes `_split` for one array."""
    batch, length = targets.labels.shape
    return chunks.swapaxes(0, 1).reshape(batch, -1, *chunks.shape[3:])[:, :length]


_chunked_loss.defvjp(_chunked_forward, _chunked_backward)
