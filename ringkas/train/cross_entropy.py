"""The weighted cross-entropy. Logits are the largest array of a step, so few are made at once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ringkas.models.network import Network, Params

# On each device, at a time.
_MOST_ON_A_CPU, _MOST_ON_AN_ACCELERATOR = 2**25, 2**28
# About half of a batch's targets is padding. Each share costs a little compilation.
_SHARES = np.array([1 / 2, 5 / 8, 3 / 4, 1])
_LARGE_VOCABULARY = 4096


class _Targets(NamedTuple):
    decoded: Array  # [batch, target, embed]
    labels: Array  # [batch, target]
    weights: Array


# The loss, and its gradient by the output layer's parameters and by the decoded states.
_Result = tuple[Array, tuple[Params, Array]]
_Loss = Callable[[Params, Array, Array, Array], Array]


def cross_entropy(
    params: Params,
    network: Network,
    decoded: Array,
    labels: Array,
    weights: Array,
    smoothing: float,
) -> Array:
    def loss(head: Params, decoded: Array, labels: Array, weights: Array) -> Array:
        logits = network.bind({"params": head}).logits(decoded)
        # A comparison, not a gather: its gradient fuses with the softmax's and needs no scatter.
        is_label = jnp.arange(logits.shape[-1]) == labels[..., None]
        wanted = (1 - smoothing) * is_label + smoothing / logits.shape[-1]
        return ((jax.nn.logsumexp(logits, -1) - (wanted * logits).sum(-1)) * weights).sum()

    head, targets = network.head(params), _Targets(decoded, labels, weights)
    on_cpu, vocab = jax.default_backend() == "cpu", network.config.vocab_size
    most = (_MOST_ON_A_CPU if on_cpu else _MOST_ON_AN_ACCELERATOR) * jax.device_count()
    if (count := min(labels.shape[1], -(-labels.size * vocab // most))) > 1:
        return _with_gradient(functools.partial(_in_chunks, loss, count), head, targets)
    if on_cpu and jax.device_count() == 1 and vocab >= _LARGE_VOCABULARY:
        return _with_gradient(functools.partial(_without_padding, loss), head, targets)
    return loss(head, *targets)


def _in_chunks(loss: _Loss, count: int, head: Params, targets: _Targets) -> _Result:
    """They are cut along the target, as the batch's axis is split over devices."""
    batch, length, embed = targets.decoded.shape

    def cut(x: Array) -> Array:
        x = jnp.pad(x, [(0, 0), (0, -length % count), *[(0, 0)] * (x.ndim - 2)])
        return x.reshape(batch, count, -1, *x.shape[2:]).swapaxes(0, 1)

    def add(sums: Params, chunk: _Targets) -> tuple[Params, Any]:
        value, (of_head, of_decoded) = jax.value_and_grad(loss, (0, 1))(head, *chunk)
        return jax.tree.map(jnp.add, sums, of_head), (value, of_decoded)

    zeros = jax.tree.map(jnp.zeros_like, head)
    of_head, (values, of_decoded) = lax.scan(add, zeros, jax.tree.map(cut, targets))
    return values.sum(), (of_head, of_decoded.swapaxes(0, 1).reshape(batch, -1, embed)[:, :length])


def _without_padding(loss: _Loss, head: Params, targets: _Targets) -> _Result:
    """Moves the real tokens to the front, and scores the least share that holds them all."""
    is_padding = targets.weights == 0
    order = jnp.argsort(is_padding.ravel())
    sizes = np.ceil(_SHARES * is_padding.size).astype(int)

    def front(size: int, head: Params, decoded: Array) -> Array:
        places = jnp.unravel_index(order[:size], is_padding.shape)
        return loss(head, *(jnp.asarray(x)[places] for x in targets._replace(decoded=decoded)))

    ways = [jax.value_and_grad(functools.partial(front, size), (0, 1)) for size in sizes]
    return lax.switch((sizes < (~is_padding).sum()).sum(), ways, head, targets.decoded)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _with_gradient(both: Callable[..., _Result], head: Params, targets: _Targets) -> Array:
    """The gradient is taken with the loss, so logits are neither kept nor computed twice."""
    return both(head, targets)[0]


def _backward(_: object, gradients: tuple[Params, Array], scale: Array) -> tuple[Params, object]:
    of_head, of_decoded = jax.tree.map(lambda gradient: gradient * scale, gradients)
    return of_head, _Targets(of_decoded, None, None)  # type: ignore[arg-type]


_with_gradient.defvjp(lambda both, head, targets: both(head, targets), _backward)
