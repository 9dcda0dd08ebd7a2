"""The optimizers and their learning-rate schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ringkas.errors import require_number, unknown_name
from ringkas.models.network import Params

# Each gives a direction of descent. The rate is applied afterwards, so that their state is the
# same under any schedule and a run's length can change.
_DIRECTIONS: dict[str, Callable[[], optax.GradientTransformation]] = {
    "adam": lambda: optax.chain(optax.scale_by_adam(), optax.scale(-1)),
    "adafactor": lambda: optax.adafactor(learning_rate=None),
}

# The share of the peak rate after the warm-up, from the step (from 1), the warm-up and the total.
_DECAYS: dict[str, Callable[[Array, int, int], Array]] = {
    "linear": lambda step, warmup, total: (total + 1 - step) / max(total + 1 - warmup, 1),
    "rsqrt": lambda step, warmup, total: jnp.sqrt(warmup / step),
    "constant": lambda step, warmup, total: jnp.ones(()),
}


@dataclass(frozen=True)
class Optimizer:
    name: str = "adam"
    learning_rate: float = 5e-4  # The peak.
    warmup: float = 0.1  # Below 1, a share of all steps; otherwise a number of steps.
    decay: str = "linear"
    clip_norm: float | None = 1.0
    weight_decay: float = 0.0  # Decoupled, on matrices only.

    def __post_init__(self) -> None:
        if self.name not in _DIRECTIONS:
            raise unknown_name("optimizer", str(self.name), _DIRECTIONS)
        if self.decay not in _DECAYS:
            raise unknown_name("Optimizer.decay", str(self.decay), _DECAYS)
        require_number("LEARNING_RATE", self.learning_rate, float, least=0)
        require_number("Optimizer.warmup", self.warmup, float, least=0)
        require_number("Optimizer.clip_norm", self.clip_norm or 0, float, least=0)
        require_number("Optimizer.weight_decay", self.weight_decay, float, least=0)

    def rate(self, step: Array, total_steps: int) -> Array:
        """The learning rate of a step, counted from 1. Neither the first nor the last is 0."""
        warmup = max(1, round(self.warmup * total_steps if self.warmup < 1 else self.warmup))
        decayed = _DECAYS[self.decay](step, warmup, total_steps)
        return self.learning_rate * jnp.where(step <= warmup, step / warmup, decayed)

    def init(self, params: Params) -> Any:
        return _DIRECTIONS[self.name]().init(params)

    def update(
        self, params: Params, state: Any, gradients: Params, norm: Array, rate: Array
    ) -> tuple[Params, Any]:
        """`norm` is the gradients' global norm."""
        if self.clip_norm:
            shrink = jnp.minimum(1, self.clip_norm / norm)
            gradients = jax.tree.map(lambda gradient: gradient * shrink, gradients)
        directions, state = _DIRECTIONS[self.name]().update(gradients, state, params)

        def move(param: Array, direction: Array) -> Array:
            if self.weight_decay and param.ndim > 1:
                direction -= self.weight_decay * param
            return param + rate * direction

        return jax.tree.map(move, params, directions), state
