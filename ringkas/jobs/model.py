"""Where a run's network, vocabulary and first weights come from."""

import dataclasses
import logging
from dataclasses import dataclass

import jax

from ringkas.checkpoints.pretrained import load_pretrained
from ringkas.models.pretrained_vocabulary import load_vocabulary
from ringkas.checkpoints.run_folder import is_ours, open_checkpoint
from ringkas.errors import UserError
from ringkas.models.markers import add_markers
from ringkas.models.network import NetworkConfig, Params
from ringkas.models.partitioning import make_mesh
from ringkas.models.vocabulary import Vocabulary

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """An initial checkpoint brings its own sizes and vocabulary. With none, weights are random."""

    initial_checkpoint: str | None = None
    config: NetworkConfig | None = None
    vocabulary: str = "bytes"  # Or the name or folder of a model that has the one to use.

    def __post_init__(self) -> None:
        if not self.initial_checkpoint and self.config is None:
            raise UserError("No model is set. Add one, as in --gin_file=models/flan_t5_small.gin.")

    def load_vocabulary(self) -> Vocabulary:
        if self.initial_checkpoint and is_ours(self.initial_checkpoint):
            return open_checkpoint(self.initial_checkpoint)[0].vocabulary
        return load_vocabulary(self.initial_checkpoint or self.vocabulary)

    def load_weights(self, vocabulary: Vocabulary) -> tuple[NetworkConfig, Params | None]:
        if not self.initial_checkpoint:
            assert self.config
            rows = max(self.config.vocab_size, vocabulary.size)
            return dataclasses.replace(self.config, vocab_size=rows), None
        if is_ours(self.initial_checkpoint):
            run, step = open_checkpoint(self.initial_checkpoint)
            config = run.description.model
            params = jax.device_get(run.restore_params(step, make_mesh()))
        else:
            config, params = add_markers(*load_pretrained(self.initial_checkpoint), vocabulary)
        if self.config not in (None, config):
            _logger.warning(
                "%s is another network than the model file describes; using the checkpoint's.",
                self.initial_checkpoint,
            )
        return config, params
