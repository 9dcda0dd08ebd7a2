"""The training state, and the one jitted step that advances it on a mesh."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, Sharding

from ringkas.devices import hosts, partitioning
from ringkas.devices.memory import bytes_per_device, needed_memory, require_memory, scratch_memory
from ringkas.models.network import Network, Params, init_params, param_shardings
from ringkas.models.tuning import Tuning, abstract_params, join
from ringkas.train.batches import NO_LOSS, Batch, abstract_batch
from ringkas.train.loss import loss_and_gradients
from ringkas.train.optimizer import Optimizer, Rates
from ringkas.train.settings import Training
from ringkas.train.shapes import Shape
from ringkas.train.utilisation import step_flops


class TrainState(NamedTuple):
    step: Array  # Steps done.
    params: Params  # Those that are trained, with any adapters.
    optimizer: Any
    key: Array  # [2] uint32. Never advanced: each step folds its number in.


class Trainer:
    """Makes the sharded state, and compiles and runs the step for each batch shape."""

    def __init__(
        self,
        network: Network,
        optimizer: Optimizer,
        training: Training,
        total_steps: int,
        mesh: Mesh,
        fully_sharded: bool = True,
        tuning: Tuning | None = None,
    ) -> None:
        self.network = network.clone(backend=network.backend.on_mesh(mesh, fully_sharded))
        self.optimizer, self.training = optimizer, training
        self.total_steps, self.mesh = total_steps, mesh
        self.tuning = tuning or Tuning()
        self.frozen: Params = {}  # Set with the first state. No step changes or saves them.
        trained, self.abstract_frozen = abstract_params(
            network.config, self.tuning, mesh, fully_sharded
        )
        shapes = jax.eval_shape(self._fresh_state, trained, np.uint32(0))
        self._shardings = self._state_shardings(shapes.optimizer, trained)
        self.abstract_state = partitioning.abstract(shapes, self._shardings)
        self._param_shardings = param_shardings(network, mesh, fully_sharded)
        self._batch_sharding = partitioning.batch_sharding(mesh, axis=1)
        self._programs: dict[Shape, jax.stages.Compiled] = {}
        self._scratch: dict[Shape, int] = {}  # In bytes, for each shape that is known to fit.

    def initial_state(self, params: Params) -> TrainState:
        """Returns the sharded state at step 0. Top-level parts that `params` lacks are random."""
        config = self.network.config
        given = {name: self._param_shardings[name] for name in params}
        missing = {name: part for name, part in self._param_shardings.items() if name not in given}

        def start(trained: Params, seed: Array) -> tuple[TrainState, Params]:
            """Returns the state, and those of the random parameters that are frozen."""
            key = jax.random.key(seed)
            initial = init_params(self.network, key) if missing else {}
            random, frozen = self.tuning.split(config, {name: initial[name] for name in missing})
            adapters = self.tuning.init_adapters(config, jax.random.fold_in(key, 2))
            state = self._fresh_state(join(join(trained, random), adapters), seed)
            return state, self.tuning.rounded(frozen)

        # Rounded on the host, as the device may have no room for them in float32.
        _, frozen = self.tuning.split(config, params)
        placed = partitioning.device_put(join(params, self.tuning.rounded(frozen)), given)
        trained, frozen = self.tuning.split(config, placed)
        _, of_random_frozen = self.tuning.split(config, missing)
        shardings = self._shardings, of_random_frozen
        compiled = jax.jit(start, out_shardings=shardings, donate_argnums=0)
        state, random_frozen = compiled(trained, np.uint32(self.training.seed))
        self.frozen = join(frozen, random_frozen)
        return state

    def model_params(self, state: TrainState) -> Params:
        """Returns the whole network's parameters, with any adapters merged."""
        return self.tuning.merge(self.network.config, state.params, self.frozen)

    def own_rows(self) -> np.ndarray:
        """Returns the places along the mesh's data axis at which this host has devices."""
        local = set(self.mesh.local_devices)
        return np.flatnonzero([not local.isdisjoint(row) for row in self.mesh.devices])

    def step(
        self, state: TrainState, batch: Batch, number: int, signal_number: int = 0
    ) -> tuple[TrainState, dict[str, Any]]:
        """Runs training step `number`, from 1, on this host's rows. `state` is donated.

        `signal_number` is reduced over hosts, so that all stop together.
        """
        if batch.shape not in self._scratch:
            require_memory("a step", self.step_memory(batch.shape))
            self._scratch[batch.shape] = scratch_memory(self.program(batch.shape))
        program = self.program(batch.shape)

        def put(own: np.ndarray) -> Array:
            whole = len(own), self.mesh.shape["data"], own.shape[-1]
            return jax.make_array_from_process_local_data(self._batch_sharding, own, whole)

        signals = np.full(self.mesh.size, signal_number, np.int32)
        on_devices = partitioning.device_put(signals, partitioning.device_sharding(self.mesh))
        # As inputs, so that another rate or length of run needs no new compilation.
        rates = self.optimizer.rates(number, self.total_steps)
        self.network.backend.before_step(state, self._scratch[batch.shape])
        return program(state, self.frozen, jax.tree.map(put, batch), rates, on_devices)

    def state_memory(self) -> int:
        """Returns the bytes that each device holds between steps."""
        return bytes_per_device((self.abstract_state, self.abstract_frozen))

    def step_memory(self, shape: Shape) -> int:
        """Returns the bytes that a step needs on each device. All hosts call it, and compile."""
        # This also waits: a host that found it in its cache must not start a collective yet.
        return max(hosts.on_all_hosts(needed_memory(self.program(shape))))

    def program(self, shape: Shape) -> jax.stages.Compiled:
        """Returns the step for one batch shape, which is compiled once."""
        if shape not in self._programs:
            self._programs[shape] = self.compile(shape)
        return self._programs[shape]

    def has_compiled(self, shape: Shape) -> bool:
        return shape in self._programs

    def compile(self, shape: Shape | tuple[int, int]) -> jax.stages.Compiled:
        """Compiles the step for one batch shape, from abstract inputs."""
        return self.trace(shape).lower().compile(self.network.backend.compiler_options())

    def trace(self, shape: Shape | tuple[int, int]) -> jax.stages.Traced:
        """Traces the step. A source and a target length mean that all articles may be so long."""
        devices, microbatches = self.mesh.shape["data"], self.training.num_microbatches or 1
        if not isinstance(shape, Shape):
            source, target = shape
            articles = self.training.batch_size // devices // microbatches
            shape = Shape.full(microbatches, articles, source, target)
        batch = partitioning.abstract(abstract_batch(shape, devices), self._batch_sharding)
        by_device = partitioning.device_sharding(self.mesh)
        signals = jax.ShapeDtypeStruct((self.mesh.size,), np.int32, sharding=by_device)
        whole = partitioning.replicated(self.mesh)
        rates = partitioning.abstract(self.optimizer.rates(step=1, total_steps=1), whole)
        step = jax.jit(self._step, out_shardings=(self._shardings, whole), donate_argnums=0)
        return step.trace(self.abstract_state, self.abstract_frozen, batch, rates, signals)

    def _step(
        self, state: TrainState, frozen: Params, batch: Batch, rates: Rates, signals: Array
    ) -> tuple[TrainState, dict[str, Any]]:
        config = self.network.config
        step = state.step + 1
        loss, gradients, parts = loss_and_gradients(
            state.params,
            self.network,
            batch,
            key=jax.random.fold_in(jax.random.wrap_key_data(state.key), step),
            dropout_rate=self.training.dropout_rate,
            label_smoothing=self.training.label_smoothing,
            complete=functools.partial(self.tuning.with_adapters, config, frozen=frozen),
        )
        gradients = jax.lax.with_sharding_constraint(gradients, self._shardings.params)
        norm = optax.tree.norm(gradients)
        params, optimizer = self.optimizer.update(
            config, state.params, state.optimizer, gradients, norm, rates
        )
        metrics = {
            "loss": loss,
            "gradient_norm": norm,
            "learning_rate": jnp.asarray(rates.decoder),
            "tokens": batch.source_packing.lengths.sum() + (batch.groups != NO_LOSS).sum(),
            "operations": step_flops(config, batch, self.tuning.frozen),
            "signal": signals.max(),
            "parts": parts,
        }
        return TrainState(step, params, optimizer, state.key), metrics

    def _fresh_state(self, params: Params, seed: Array) -> TrainState:
        key = jax.random.key_data(jax.random.fold_in(jax.random.key(seed), 1))
        return TrainState(jnp.int32(0), params, self.optimizer.init(params), key)

    def _state_shardings(self, optimizer_state: Any, params: Params) -> TrainState:
        """Shards the optimizer's moments like their parameters, and replicates the rest."""
        whole: Any = partitioning.replicated(self.mesh)

        def like_param(moment: Array, param: Array) -> Sharding:
            return param.sharding if moment.shape == param.shape else whole

        def is_moments(part: Any) -> bool:
            return isinstance(part, dict)

        def shard(part: Any) -> Any:
            return jax.tree.map(like_param, part, params) if is_moments(part) else whole

        of_params = jax.tree.map(lambda param: param.sharding, params)
        of_optimizer = jax.tree.map(shard, optimizer_state, is_leaf=is_moments)
        return TrainState(step=whole, params=of_params, optimizer=of_optimizer, key=whole)
