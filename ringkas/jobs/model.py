"""Where a run's network, vocabulary and first weights come from."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jax
from etils import epath
from jax.sharding import Mesh

from ringkas.checkpoints.description import DEFAULT_DECODING, RunDescription
from ringkas.checkpoints.pretrained import (
    MARKER_IN_SOURCE,
    add_markers,
    load_config,
    load_pretrained,
    with_marker_rows,
)
from ringkas.checkpoints.run_folder import Checkpoint, is_run, open_checkpoint
from ringkas.checkpoints.t5x import find_t5x, load_t5x, load_t5x_config, t5x_gin_config
from ringkas.devices.partitioning import device_put
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.files import absolute
from ringkas.hub import ModelFiles
from ringkas.models.bert import BertConfig
from ringkas.models.network import (
    ENCODER_GROUPS,
    NetworkConfig,
    Params,
    init_params,
    param_shapes,
    param_shardings,
)
from ringkas.models.tuning import Tuning
from ringkas.tasks.formats import ARTICLE_SLOT, DEFAULT_PROMPTS
from ringkas.tasks.structured import DEFAULT_LENGTHS
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import load_vocabulary

_logger = logging.getLogger(__name__)
_DECODER_SIZES = ("num_decoder_layers", "decoder_heads", "decoder_mlp_dim")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@.+)?")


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

    def tuning(self, config: NetworkConfig, vocabulary: Vocabulary, added: int = 0) -> Tuning:
        """Returns what to train of `config`. The last `added` pieces are new, like markers."""
        groups = [x for x in config.param_groups if x != "head" or config.head_group == "head"]
        frozen = self.frozen_groups()
        markers = tuple(range(vocabulary.first_marker_id - added, vocabulary.size))
        for name in set(frozen) - set(groups):
            if name == "head":
                raise UserError("This model's head is its embeddings. Put those in FREEZE instead.")
            raise unknown_name("parameter group in FREEZE", name, groups)
        if not self.lora_rank:
            return Tuning(tuple(frozen), markers=markers) if frozen else Tuning()
        if not self.initial_checkpoint:
            _logger.warning("LORA_RANK freezes weights that are random, so little can be learned.")
        pretrained = ENCODER_GROUPS if self._has_new_decoder() else groups
        adapted = tuple(group for group in pretrained if group not in frozen)
        scale = self.lora_alpha / self.lora_rank if self.lora_alpha else 2.0
        return Tuning((*frozen, *adapted), adapted, self.lora_rank, scale, markers)

    def _has_new_decoder(self) -> bool:
        source = self.initial_checkpoint
        if not source or is_run(source) or find_t5x(source):
            return False
        return not load_config(source).num_decoder_layers

    def load_vocabulary(self) -> Vocabulary:
        source = self.initial_checkpoint
        if source and is_run(source):
            return open_checkpoint(source)[0].vocabulary
        return load_vocabulary(source if source and not find_t5x(source) else self.vocabulary)

    def load_config(self, vocabulary: Vocabulary) -> NetworkConfig:
        """Returns the network's sizes without reading its weights."""
        if not (source := self.initial_checkpoint):
            assert self.config
            rows = max(self.config.vocab_size, vocabulary.size)
            return dataclasses.replace(self.config, vocab_size=rows)
        if is_run(source):
            return open_checkpoint(source)[0].description.model
        index = find_t5x(source)
        config = load_t5x_config(index) if index else load_config(source)
        return with_marker_rows(self._with_decoder(config), vocabulary)

    def load_weights(self, vocabulary: Vocabulary) -> tuple[NetworkConfig, Params]:
        """Returns the sizes and the initial weights. Missing ones, such as BERT's decoder, start
        at random.
        """
        if not (source := self.initial_checkpoint):
            return self.load_config(vocabulary), {}
        if is_run(source):
            run, step = open_checkpoint(source)
            return run.description.model, run.host_params(step)
        config, params, has_markers = self._load(source, vocabulary)
        config = with_marker_rows(config, vocabulary)
        if self.config and with_marker_rows(self.config, vocabulary) != config:
            _logger.warning("%s differs from the model file's network; using the former.", source)
        return config, params if has_markers else add_markers(config, params, vocabulary)

    def checkpoint(self, marker_in_source: bool = False, given: Sequence[str] = ()) -> Checkpoint:
        """Returns the initial weights as they are, to predict or score with no training.

        A run knows its own format and fields. Other weights write any field from the body and the
        `given` fields, and are asked by a prompt unless their markers were trained.
        """
        if not (source := self.initial_checkpoint):
            raise UserError("Random weights write nothing useful. Set INITIAL_CHECKPOINT_PATH.")
        checkpoint = (
            self._pretrained(source, marker_in_source, given)
            if is_pretrained(source)
            else Checkpoint.of_run(source)
        )
        if self.prompts and not checkpoint.description.prompts:
            _logger.warning("PROMPTS has no effect: %s was trained to follow the markers.", source)
        return checkpoint

    def _pretrained(self, source: str, marker_in_source: bool, given: Sequence[str]) -> Checkpoint:
        vocabulary = self.load_vocabulary()
        config, params, has_markers = self._load(source, vocabulary)
        if vocabulary.has_trained_markers and not find_t5x(source):
            marker_in_source = ModelFiles(source).json("config.json").get(MARKER_IN_SOURCE, False)
        if missing := param_shapes(config.build()).keys() - params.keys():
            _logger.warning("%s has no %s, which is therefore random.", source, ", ".join(missing))
            params = jax.device_get(init_params(config.build(), jax.random.key(0))) | params
        prompts = {} if has_markers else DEFAULT_PROMPTS | dict(self.prompts)
        description = RunDescription(
            model=config,
            vocabulary=vocabulary.description,
            task="",
            fields={name: [list(given)] for name in DEFAULT_PROMPTS if name not in given},
            lengths=DEFAULT_LENGTHS,
            decoding=DEFAULT_DECODING,
            marker_in_source=marker_in_source,
            prompts={
                f: x if ARTICLE_SLOT in x else f"{x} {ARTICLE_SLOT}" for f, x in prompts.items()
            },
        )

        def load_params(mesh: Mesh, fully_sharded: bool) -> Params:
            return device_put(params, param_shardings(config.build(), mesh, fully_sharded))

        return Checkpoint(description, vocabulary, 0, load_params)

    def _load(self, source: str, vocabulary: Vocabulary) -> tuple[NetworkConfig, Params, bool]:
        """Returns another tool's config and weights, and whether their markers are trained."""
        index = find_t5x(source)
        config, params = load_t5x(index) if index else load_pretrained(source)
        if not vocabulary.first_marker_id - 100 <= config.vocab_size < 2 * vocabulary.size:
            _logger.warning(
                "%s embeds %d tokens, and the vocabulary has %d: it is probably another model's.%s",
                source,
                config.vocab_size,
                vocabulary.first_marker_id,
                " Use the checkpoint's model file, or set Model.vocabulary." if index else "",
            )
        has_markers = (
            self._has_trained_markers(index, config, vocabulary)
            if index
            else vocabulary.has_trained_markers
        )
        return self._with_decoder(config), params, has_markers

    def _has_trained_markers(
        self, index: epath.Path, config: NetworkConfig, vocabulary: Vocabulary
    ) -> bool:
        """Whether T5X trained the markers' rows, which a pretrained T5 has too, but never used."""
        if config.vocab_size < vocabulary.size:
            return False
        if self.trained_markers is not None:
            return self.trained_markers
        trained = bool(re.search(r"\b(lipkey|maked)_|\bringkas\b", t5x_gin_config(index)))
        _logger.warning(
            "Its config.gin %s that T5X trained this checkpoint on ringkas's tasks, so the five "
            "markers' embeddings are %s. If that is wrong, set Model.trained_markers=%s.",
            *(("shows", "kept", False) if trained else ("does not show", "reset", True)),
        )
        return trained

    def _with_decoder(self, config: NetworkConfig) -> NetworkConfig:
        """Adds the model file's decoder to a bare encoder."""
        if isinstance(config, BertConfig) and not config.num_decoder_layers:
            wanted = self.config if isinstance(self.config, BertConfig) else BertConfig
            sizes = {name: getattr(wanted, name) for name in _DECODER_SIZES}
            if config.embed_dim % sizes["decoder_heads"]:
                sizes["decoder_heads"] = config.num_heads
            config = dataclasses.replace(config, **sizes)
        return config


def is_pretrained(source: str) -> bool:
    """Whether `source` names another tool's weights. Any other path is taken for a run."""
    if is_run(source):
        return False
    path = absolute(source)
    if path.exists():
        return bool(find_t5x(source)) or (path / "config.json").exists()
    # A hub's name has at most two parts, and the first is no folder here.
    return bool(_HUB_NAME.fullmatch(source)) and ("/" not in source or not path.parent.exists())
