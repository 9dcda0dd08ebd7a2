"""The training state, and the one jitted step that advances it on a mesh."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding

from ringkas.models import partitioning
from ringkas.models.network import Network, Params, init_params, param_shapes
from ringkas.train.batches import Batch
from ringkas.train.loss import loss_and_gradients
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training


class TrainState(NamedTuple):
    step: Array  # Steps done.
    params: Params
    optimizer: Any
    key: Array  # [2] uint32. Never advanced: each step folds its number in.


class Trainer:
    def __init__(
        self,
        network: Network,
        optimizer: Optimizer,
        training: Training,
        total_steps: int,
        mesh: Mesh,
    ) -> None:
        self.network, self.optimizer, self.training = network, optimizer, training
        self.total_steps, self.mesh = total_steps, mesh
        shapes = jax.eval_shape(self._fresh_state, param_shapes(network))
        self._shardings = self._state_shardings(shapes)
        self.abstract_state = jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            shapes,
            self._shardings,
        )
        self.jitted_step = jax.jit(
            self._step,
            out_shardings=(self._shardings, partitioning.replicated(mesh)),
            donate_argnums=0,
        )

    def initial_state(self, params: Params | None = None) -> TrainState:
        """From these parameters, or from random ones. The state is made already sharded."""
        if params is None:
            init = jax.jit(init_params, static_argnums=0, out_shardings=self._shardings.params)
            params = init(self.network, jax.random.key(self.training.seed))
        params = jax.device_put(params, self._shardings.params)
        return jax.jit(self._fresh_state, out_shardings=self._shardings, donate_argnums=0)(params)

    def step(self, state: TrainState, batch: Batch) -> tuple[TrainState, dict[str, Array]]:
        """Takes the global batch. `state` is used up."""
        count = self.training.num_microbatches
        microbatches = jax.tree.map(lambda x: x.reshape(count, -1, x.shape[-1]), batch)
        sharding = partitioning.by_article(self.mesh, axis=1)
        return self.jitted_step(state, partitioning.put(microbatches, sharding))

    def _step(self, state: TrainState, microbatches: Batch) -> tuple[TrainState, dict[str, Array]]:
        step = state.step + 1
        loss, gradients = loss_and_gradients(
            state.params,
            self.network,
            microbatches,
            jax.random.fold_in(jax.random.wrap_key_data(state.key), step),
            self.training.dropout_rate,
            self.training.label_smoothing,
        )
        norm, rate = optax.tree.norm(gradients), self.optimizer.rate(step, self.total_steps)
        params, optimizer = self.optimizer.update(
            state.params, state.optimizer, gradients, norm, rate
        )
        metrics = {"loss": loss, "gradient_norm": norm, "learning_rate": rate}
        return TrainState(step, params, optimizer, state.key), metrics

    def _fresh_state(self, params: Params) -> TrainState:
        key = jax.random.key_data(jax.random.fold_in(jax.random.key(self.training.seed), 1))
        return TrainState(jnp.int32(0), params, self.optimizer.init(params), key)

    def _state_shardings(self, shapes: TrainState) -> TrainState:
        """The optimizer's moments lie as their parameters do; whatever is small is replicated."""
        of_params = partitioning.param_shardings(self.network, self.mesh)
        whole = partitioning.replicated(self.mesh)

        def place(moment: Array, param: Array, sharding: NamedSharding) -> NamedSharding:
            return sharding if moment.shape == param.shape else whole

        of_optimizer = jax.tree.map(
            lambda x: (
                jax.tree.map(place, x, shapes.params, of_params) if isinstance(x, dict) else whole
            ),
            shapes.optimizer,
            is_leaf=lambda x: isinstance(x, dict),
        )
        return TrainState(whole, of_params, of_optimizer, whole)  # type: ignore[arg-type]
