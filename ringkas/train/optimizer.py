"""The optimizers and their learning-rate schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from ringkas.models.layers import FACTORS
from ringkas.models.network import DECODER_GROUPS, NetworkConfig, Params
from ringkas.settings import Restart, check, setting

# Each gives a direction of descent. The rate is applied afterwards, so that their state is the
# same under any schedule and a run's length can change.
_DIRECTIONS: dict[str, Callable[[], optax.GradientTransformation]] = {
    "adam": lambda: optax.chain(optax.scale_by_adam(), optax.scale(-1)),
    "adafactor": lambda: optax.adafactor(learning_rate=None),
}

# The share of the peak rate after the warm-up, from the step (from 1), the warm-up and the total.
_DECAYS: dict[str, Callable[[int, int, int], float]] = {
    "linear": lambda step, warmup, total: (total + 1 - step) / max(total + 1 - warmup, 1),
    "rsqrt": lambda step, warmup, total: (warmup / step) ** 0.5,
    "constant": lambda step, warmup, total: 1.0,
}


class Rates(NamedTuple):
    encoder: ArrayLike  # Also the token embeddings'.
    decoder: ArrayLike


@dataclass(frozen=True)
class Optimizer:
    name: str = setting("adam", choices=_DIRECTIONS, restart=Restart.REFUSED, stored_as="optimizer")
    learning_rate: float = setting(5e-4, name="LEARNING_RATE", least=0, most=1e30)  # The peak.
    warmup: float = setting(0.1, least=0)  # Below 1, a share of all steps; or else their number.
    decay: str = setting("linear", choices=_DECAYS)
    clip_norm: float | None = setting(1.0, least=0)
    weight_decay: float = setting(0.0, least=0)  # Decoupled, on matrices only.
    encoder_share: float = setting(1.0, least=0, most=1000)  # Its peak over `learning_rate`.
    encoder_warmup: float | None = setting(None, least=0)  # By default, `warmup`.

    def __post_init__(self) -> None:
        check(self)

    def rates(self, step: int, total_steps: int) -> Rates:
        """Returns the learning rates of a step from 1. Neither the first nor the last is 0."""

        def rate(peak: float, warmup: float) -> np.float32:
            steps = max(1, round(warmup * total_steps if warmup < 1 else warmup))
            share = step / steps if step <= steps else _DECAYS[self.decay](step, steps, total_steps)
            return np.float32(peak * share)

        peak = self.learning_rate
        encoder_warmup = self.warmup if self.encoder_warmup is None else self.encoder_warmup
        encoder = rate(self.encoder_share * peak, encoder_warmup)
        return Rates(encoder=encoder, decoder=rate(peak, self.warmup))

    def init(self, params: Params) -> Any:
        return _DIRECTIONS[self.name]().init(params)

    def update(
        self,
        config: NetworkConfig,
        params: Params,
        state: Any,
        gradients: Params,
        norm: Array,
        rates: Rates,
    ) -> tuple[Params, Any]:
        """Returns the new parameters and state. `norm` is the gradients' global norm."""
        if self.clip_norm:
            shrink = jnp.minimum(1, self.clip_norm / norm)
            gradients = jax.tree.map(lambda gradient: gradient * shrink, gradients)
        sizes = jax.tree.map_with_path(_size_for_update, params)
        directions, state = _DIRECTIONS[self.name]().update(gradients, state, sizes)

        def move(path: Any, param: Array, direction: Array) -> Array:
            if self.weight_decay and param.ndim > 1:
                direction -= self.weight_decay * param
            group = config.group_of(tuple(part.key for part in path))
            rate = rates.decoder if group in DECODER_GROUPS else rates.encoder
            return param + rate * direction

        return jax.tree.map_with_path(move, params, directions), state


def _size_for_update(path: Any, param: Array) -> Array:
    """Returns the array to whose size Adafactor scales the parameter's update.

    An adapter starts at 0, and would hardly move. So it takes steps of the learning rate itself.
    """
    return jnp.ones_like(param) if path[-1].key in FACTORS else param
