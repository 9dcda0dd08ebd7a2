"""The `Model` settings: which weights a job starts from, and which parts of them it trains."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ringkas.checkpoints.weights import Hints, Weights, open_weights
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.models.network import NetworkConfig
from ringkas.spec.model import ARTICLE_SLOT, DEFAULT_PROMPTS

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """The model to train: a checkpoint with its own sizes, or else `config` and random weights."""

    initial_checkpoint: str | None = None
    config: NetworkConfig | None = None
    # For random weights and T5X's checkpoints: `bytes`, a model's name or folder, or a `.model`.
    vocabulary: str = "bytes"
    # Whether a T5X checkpoint's marker rows are trained. By default, its `config.gin` tells.
    trained_markers: bool | None = None
    # By field: what asks for it, when weights are evaluated whose markers were never trained.
    prompts: Mapping[str, str] = field(default_factory=dict)
    trim_vocabulary: bool | int = False  # Keep what the train split needs, or this many pieces.
    lora_rank: int = 0  # If set, pretrained parameters are frozen, and adapters are trained.
    lora_alpha: float | None = None  # Adapters count `lora_alpha / lora_rank` times; by default 2.
    freeze: Sequence[str] | str = ()  # Parameter groups that are neither trained nor adapted.
    allow_unknown_script: bool = False  # Train even on a script that the model has no pieces for.

    def __post_init__(self) -> None:
        if self.trim_vocabulary and self.trim_vocabulary is not True:
            require_number("TRIM_VOCABULARY, unless True,", self.trim_vocabulary, int, least=2)
        require_number("LORA_RANK", self.lora_rank or 0, int, least=0, most=1024)
        if self.lora_alpha is not None:
            require_number("Model.lora_alpha", self.lora_alpha, float, least=0.001, most=1e6)
        self.frozen_groups()
        if not self.initial_checkpoint and self.config is None:
            raise UserError("No model is set. Add one, as in --gin_file=models/flan_t5_small.gin.")
        texts = self.prompts.values() if isinstance(self.prompts, Mapping) else [None]
        if not all(isinstance(text, str) and text.count(ARTICLE_SLOT) < 2 for text in texts):
            raise UserError(f"PROMPTS must be like {DEFAULT_PROMPTS}, not {self.prompts!r}.")
        for name in self.prompts.keys() - DEFAULT_PROMPTS.keys():
            raise unknown_name("field in PROMPTS", str(name), DEFAULT_PROMPTS)

    def frozen_groups(self) -> list[str]:
        names = self.freeze or ()
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise UserError(f"FREEZE must be like ['embeddings', 'encoder'], not {names!r}.")
        return sorted({name.lower() for name in names})

    def open(self, marker_in_source: bool = False, given: Sequence[str] = ()) -> Weights:
        """Opens the initial checkpoint. The arguments matter only to another tool's weights."""
        if not self.initial_checkpoint:
            raise UserError("Random weights write nothing useful. Set INITIAL_CHECKPOINT_PATH.")
        hints = Hints(
            config=self.config,
            vocabulary=self.vocabulary,
            trained_markers=self.trained_markers,
            marker_in_source=marker_in_source,
            prompts=self.prompts,
            given=given,
        )
        return open_weights(self.initial_checkpoint, hints)

    def open_untrained(self, marker_in_source: bool = False, given: Sequence[str] = ()) -> Weights:
        """Opens the initial checkpoint to predict or score with as it is."""
        weights = self.open(marker_in_source, given)
        if self.prompts and not weights.spec.prompts:
            _logger.warning(
                "PROMPTS has no effect: %s was trained to follow the markers.", weights.name
            )
        return weights
