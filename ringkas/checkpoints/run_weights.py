"""One checkpoint of a run, as a source of weights."""

from functools import cached_property

import jax
from jax.sharding import Mesh

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.tuned_decoding import with_tuned_decoding
from ringkas.checkpoints.weights import RUN_FILE, Weights, step_in_name
from ringkas.devices.partitioning import make_mesh
from ringkas.errors import UserError
from ringkas.files import absolute
from ringkas.models.network import NetworkConfig, Params
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import Vocabulary


class RunWeights(Weights):
    """A run's best checkpoint, or the `checkpoint_<step>` that is named."""

    @cached_property
    def run(self) -> RunFolder:
        is_whole_run = self._named_step is None
        return RunFolder(self.name if is_whole_run else absolute(self.name).parent)

    @cached_property
    def step(self) -> int:
        if self._named_step is None:
            return self.run.best_step()
        if self._named_step not in (steps := self.run.steps()):
            exists = absolute(self.name).exists()
            problem = "was not written to the end" if exists else "does not exist"
            raise UserError(f"{self.name} {problem}. The run has checkpoints at steps {steps}.")
        return self._named_step

    @cached_property
    def spec(self) -> ModelSpec:
        return with_tuned_decoding(self.untuned_spec, self.run.checkpoint(self.step))

    @cached_property
    def untuned_spec(self) -> ModelSpec:
        """The run's, with the lengths with which this step was trained."""
        settings = self.run.record.settings_at(self.step)
        return self.run.spec.with_lengths(settings["TASK_FEATURE_LENGTHS"])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.run.vocabulary

    @cached_property
    def config(self) -> NetworkConfig:
        return self.run.record.config

    @property
    def location(self) -> str:
        return str(self.run.checkpoint(self.step))

    def read(self) -> tuple[NetworkConfig, Params]:
        config, params = self.load(make_mesh())
        return config, jax.device_get(params)

    def load(self, mesh: Mesh, fully_sharded: bool = False) -> tuple[NetworkConfig, Params]:
        return self.config, self.run.restore_params(self.step, mesh, fully_sharded)

    @cached_property
    def _named_step(self) -> int | None:
        folder = absolute(self.name)
        return None if (folder / RUN_FILE).exists() else step_in_name(folder)
