"""What a run starts from: a model with its vocabulary extended for the corpus, and then trimmed."""

from ringkas.checkpoints.pretrained import add_pieces, keep_rows, with_marker_rows, with_only_rows
from ringkas.devices.host_memory import release_free_memory
from ringkas.jobs.data import Data
from ringkas.jobs.model import Model
from ringkas.jobs.survey import Survey
from ringkas.jobs.trimming import pieces_to_keep
from ringkas.models.network import NetworkConfig, Params
from ringkas.models.tuning import Tuning
from ringkas.tasks.structured import DEFAULT_LENGTHS
from ringkas.vocabulary.base import MARKERS


class NewRun:
    """Has what a restart reads from its `RunDescription`, under the same names."""

    def __init__(self, model: Model, data: Data) -> None:
        self._source, self._original = model, model.load_vocabulary()
        config = model.load_config(self._original)
        config.check_lengths({**DEFAULT_LENGTHS, **data.lengths})
        survey = Survey.of(data)
        self.languages, self.scripts = sorted(survey.languages), survey.scripts

        self._extension = survey.extension(self._original, model.allow_unknown_script)
        self.vocabulary = self._extension.vocabulary
        self.added_characters = self._extension.readings
        self._added = len(self._extension.related)
        self.model = with_marker_rows(config, self.vocabulary)

        self._kept = pieces_to_keep(self.vocabulary, data, model.trim_vocabulary)
        if self._kept:
            self.vocabulary = self.vocabulary.subset(self._kept)
            self._added = sum(token >= self._original.first_marker_id for token in self._kept)
            self.model = with_only_rows(config, self.vocabulary.size)

        self.tuning = model.tuning(self.model, self.vocabulary, self._added)
        length = data.lengths.get("targets")
        self.lengths = {
            "targets": length or survey.target_length(self.vocabulary, config.max_length)
        }

    def load_weights(self) -> tuple[NetworkConfig, Tuning, Params]:
        """Returns the sizes and the tuning as the loaded weights correct them, and the weights."""
        config, params = self._source.load_weights(self._original)
        config, params = add_pieces(config, params, self._extension)
        if self._kept:
            markers = map(self._extension.vocabulary.marker_id, MARKERS)
            config, params = keep_rows(config, params, [*self._kept, *markers])
            release_free_memory()  # The whole embeddings would otherwise count in the job's peak.
        tuning = self.tuning
        if config.head_group != self.model.head_group:  # Only its tensors show a tie.
            tuning = self._source.tuning(config, self.vocabulary, self._added)
        return config, tuning, params
