"""The `Model` settings: which weights a job starts from, and which parts of them it trains."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ringkas.checkpoints.weights import Hints, Weights, open_weights
from ringkas.corpus.article import Fields
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.models.network import NetworkConfig
from ringkas.settings import Restart, check, setting
from ringkas.spec.model import ARTICLE_SLOT, DEFAULT_PROMPTS

_logger = logging.getLogger(__name__)


def _trimming(value: Any) -> bool | int:
    if value and value is not True:
        require_number("TRIM_VOCABULARY, unless True,", value, int, least=2)
    return value or False


def _groups(value: Any) -> list[str]:
    names = value.replace(",", " ").split() if isinstance(value, str) else value or ()
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise UserError(f"FREEZE must be like ['embeddings', 'encoder'], not {names!r}.")
    return sorted({name.lower() for name in names})


@dataclass(frozen=True)
class Model:
    """The model to train: a checkpoint with its own sizes, or else `config` and random weights."""

    initial_checkpoint: str | None = setting(
        None, name="INITIAL_CHECKPOINT_PATH", restart=Restart.REFUSED, stored_as="model"
    )
    config: NetworkConfig | None = setting(None, restart=Restart.REFUSED, stored_as="network")
    # For random weights and T5X's checkpoints: `bytes`, a model's name or folder, or a `.model`.
    vocabulary: str = setting("bytes", restart=Restart.REFUSED, stored_as="vocabulary")
    # Whether a T5X checkpoint's marker rows are trained. By default, its `config.gin` tells.
    trained_markers: bool | None = setting(None, restart=Restart.FREE)
    # By field: what asks for it, when weights are evaluated whose markers were never trained.
    prompts: Mapping[str, str] = setting({}, name="PROMPTS", like=DEFAULT_PROMPTS, learns=False)
    # Keep what the train split needs, or this many pieces.
    trim_vocabulary: bool | int = setting(
        False, name="TRIM_VOCABULARY", restart=Restart.REFUSED, normalise=_trimming
    )
    # If set, pretrained parameters are frozen, and adapters are trained.
    lora_rank: int | None = setting(
        0, name="LORA_RANK", least=0, most=1024, restart=Restart.REFUSED, normalise=lambda x: x or 0
    )
    # Adapters count `lora_alpha / lora_rank` times; by default 2.
    lora_alpha: float | None = setting(None, least=0.001, most=1e6, restart=Restart.REFUSED)
    # Parameter groups that are neither trained nor adapted.
    freeze: Sequence[str] | str = setting(
        (), name="FREEZE", restart=Restart.REFUSED, normalise=_groups
    )
    # Of the matrices that LoRA or `freeze` leaves untrained. Most open LLMs are stored in bfloat16.
    frozen_dtype: str = setting("float32", choices=("float32", "bfloat16"), restart=Restart.REFUSED)
    # Train even on a script that the model has no pieces for.
    allow_unknown_script: bool = setting(False, name="ALLOW_UNKNOWN_SCRIPT", restart=Restart.FREE)

    def __post_init__(self) -> None:
        check(self)
        if not self.initial_checkpoint and self.config is None:
            raise UserError("No model is set. Add one, as in --gin_file=models/flan_t5_small.gin.")
        texts = self.prompts.values()
        if not all(isinstance(text, str) and text.count(ARTICLE_SLOT) < 2 for text in texts):
            raise UserError(f"PROMPTS must be like {DEFAULT_PROMPTS}, not {self.prompts!r}.")

    def check_prompts(self, own_fields: Fields) -> None:
        for name in self.prompts.keys() - (known := {*DEFAULT_PROMPTS, *own_fields}):
            raise unknown_name("field in PROMPTS", str(name), known)

    def frozen_groups(self) -> list[str]:
        return _groups(self.freeze)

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

    def open_untrained(
        self, own_fields: Fields, marker_in_source: bool = False, given: Sequence[str] = ()
    ) -> Weights:
        """Opens the initial checkpoint to predict or score with as it is."""
        self.check_prompts(own_fields)
        weights = self.open(marker_in_source, given)
        if not weights.has_markers:  # A prompt can ask for any field.
            weights.vocabulary = weights.vocabulary.with_fields(own_fields)
        if self.prompts and not weights.spec.prompts:
            _logger.warning(
                "PROMPTS has no effect: %s was trained to follow the markers.", weights.name
            )
        return weights
