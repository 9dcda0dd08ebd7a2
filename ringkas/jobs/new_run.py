"""What a run starts from: a model with its vocabulary extended for the corpus, and then trimmed."""

import dataclasses
import logging

import jax
import numpy as np

from ringkas.checkpoints import embedding_rows
from ringkas.checkpoints.embedding_rows import with_marker_rows, with_mask_id, with_only_rows
from ringkas.checkpoints.pretrained import PretrainedWeights
from ringkas.checkpoints.weights import Hints, Weights
from ringkas.devices.host_memory import release_free_memory
from ringkas.errors import UserError, unknown_name
from ringkas.jobs.data import Data
from ringkas.jobs.known_languages import warn_of_unknown_languages
from ringkas.jobs.model import Model
from ringkas.jobs.survey import Survey
from ringkas.jobs.trimming import pieces_to_keep
from ringkas.models.network import ENCODER_GROUPS, NetworkConfig, Params
from ringkas.models.tuning import Tuning
from ringkas.spec.model import DEFAULT_LENGTHS, ModelSpec
from ringkas.vocabulary.pretrained import load_vocabulary

_logger = logging.getLogger(__name__)


class NewRun:
    """A run's vocabulary, sizes and tuning, and its spec as far as the corpus decides it."""

    def __init__(self, model: Model, data: Data) -> None:
        self._model = model
        self._weights = model.open() if model.initial_checkpoint else _RandomWeights(model)
        fields = data.own_fields()
        original, config = self._weights.vocabulary.with_fields(fields), self._weights.config
        # Lengths that cannot fit are refused before the corpus is read.
        config.fit_lengths({**DEFAULT_LENGTHS, **data.lengths})
        data.open_corpora().check_fields(fields)
        survey = Survey.of(data)

        extension = survey.extension(original, model.allow_unknown_script)
        if model.initial_checkpoint:
            warn_of_unknown_languages(model.initial_checkpoint, original, survey)
        self.vocabulary = extension.vocabulary.with_fields(fields)
        self._extension = extension._replace(vocabulary=self.vocabulary)
        self._added = len(self._extension.related)
        self.config = with_marker_rows(with_marker_rows(config, original), self.vocabulary)

        self._kept = pieces_to_keep(self.vocabulary, data, model.trim_vocabulary)
        if self._kept:
            self.vocabulary = self.vocabulary.subset(self._kept).with_fields(fields)
            self._added = sum(token >= original.first_marker_id for token in self._kept)
            self.config = with_only_rows(config, self.vocabulary.size)

        self.config = with_mask_id(self.config, self.vocabulary)
        self.tuning = self._tuning(self.config)
        if model.lora_rank and not model.initial_checkpoint:
            _logger.warning("LORA_RANK freezes weights that are random, so little can be learned.")
        length = data.lengths.get("targets")
        length = length or survey.target_length(self.vocabulary, config.max_target_length)
        self.spec = ModelSpec(
            fields={},
            lengths={**DEFAULT_LENGTHS, "targets": length},
            languages=sorted(survey.languages),
            scripts=survey.scripts,
            own_fields=fields,
            held_out_corpora=data.held_out_corpora(),
            added_characters=self._extension.readings,
        )

    def load_weights(self) -> tuple[NetworkConfig, Tuning, Params]:
        """Returns the sizes and the tuning as the weights correct them, and the weights.

        Parameters that are missing, such as BERT's decoder, start at random.
        """
        weights, original = self._weights, self._weights.vocabulary
        config, params = weights.read()
        tuning = self._exact(self._tuning(config), config, params)
        config = with_marker_rows(config, original)
        self._warn_if_not_the_model_files(config)
        if not weights.has_markers:
            params = embedding_rows.add_markers(config, params, original)
        with_fields = original.with_fields(self.spec.own_fields)
        config, params = embedding_rows.add_field_markers(config, params, original, with_fields)
        config, params = embedding_rows.add_pieces(config, params, self._extension)
        if self._kept:
            markers = map(self._extension.vocabulary.marker_id, self.vocabulary.markers)
            config, params = embedding_rows.keep_rows(config, params, [*self._kept, *markers])
            release_free_memory()  # The whole embeddings would otherwise count in the job's peak.
        return with_mask_id(config, self.vocabulary), tuning, params

    def _exact(self, tuning: Tuning, config: NetworkConfig, params: Params) -> Tuning:
        """Keeps frozen weights in float32 if rounding would change them, as after fine-tuning."""
        dtype = tuning.frozen_dtype
        _, frozen = tuning.split(config, params)
        matrices = (x for x in jax.tree.leaves(frozen) if x.ndim > 1)
        if dtype == "float32" or all(np.array_equal(x, x.astype(dtype)) for x in matrices):
            return tuning
        _logger.info("%s is not exact in %s, so it stays in float32.", self._weights.name, dtype)
        return dataclasses.replace(tuning, frozen_dtype="float32")

    def _warn_if_not_the_model_files(self, config: NetworkConfig) -> None:
        weights, wanted = self._weights, self._model.config
        if not wanted or not isinstance(weights, PretrainedWeights):
            return
        wanted = with_marker_rows(wanted, weights.vocabulary)
        if with_mask_id(wanted, weights.vocabulary) != config:
            _logger.warning(
                "%s differs from the model file's network; using the former.", weights.name
            )

    def _tuning(self, config: NetworkConfig) -> Tuning:
        """Returns what to train of `config`. The rows of markers and added pieces always are."""
        model, vocabulary = self._model, self.vocabulary
        groups = [x for x in config.param_groups if x != "head" or config.head_group == "head"]
        frozen = model.frozen_groups()
        for name in set(frozen) - set(groups):
            if name == "head":
                raise UserError("This model's head is its embeddings. Put those in FREEZE instead.")
            raise unknown_name("parameter group in FREEZE", name, groups)
        markers = tuple(range(vocabulary.first_marker_id - self._added, vocabulary.size))
        if not model.lora_rank:
            partial = Tuning(frozen=tuple(frozen), markers=markers, frozen_dtype=model.frozen_dtype)
            return partial if frozen else Tuning()
        pretrained = groups if self._weights.has_decoder else ENCODER_GROUPS
        adapted = tuple(group for group in pretrained if group not in frozen)
        return Tuning(
            frozen=(*frozen, *adapted),
            adapted=adapted,
            rank=model.lora_rank,
            scale=model.lora_alpha / model.lora_rank if model.lora_alpha else 2.0,
            markers=markers,
            frozen_dtype=model.frozen_dtype,
        )


class _RandomWeights(Weights):
    """The model file's network, of which no parameter is stored."""

    def __init__(self, model: Model) -> None:
        super().__init__("random weights", Hints())
        assert model.config
        self.vocabulary = load_vocabulary(model.vocabulary)
        rows = max(model.config.vocab_size, self.vocabulary.size)
        self.config = dataclasses.replace(model.config, vocab_size=rows)

    def read(self) -> tuple[NetworkConfig, Params]:
        return self.config, {}
