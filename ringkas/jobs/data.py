"""What a job reads: a corpus, and the task or mixture to make of it."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ringkas.corpus import Corpus, open_corpus
from ringkas.errors import UserError, require_number
from ringkas.eval.embedder import Embedder
from ringkas.metrics import signature
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL
from ringkas.spec.model import DEFAULT_LENGTHS
from ringkas.tasks.catalogue import DEFAULT_TEMPERATURE
from ringkas.tasks.formats import Format
from ringkas.tasks.structured import SHORTEST_LENGTH
from ringkas.text import language_code
from ringkas.vocabulary.base import Vocabulary

_LONGEST = 16_384


@dataclass(frozen=True)
class Data:
    task: str | None = None  # Evaluation and inference default to the run's.
    data_dir: str | None = None
    lengths: Mapping[str, int] = field(default_factory=dict)
    language: str | None = None  # Of the records that name none.
    mixtures: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # Each is called with (data_dir, vocabulary), after our own tasks are registered.
    extra_tasks: Sequence[Callable[[str | None, Any], None]] = ()
    temperature: float = DEFAULT_TEMPERATURE  # Of the `maked_*` mixtures.
    tfds_data_dir: str | None = None
    focus_coverage: bool = False  # Whether our tasks also score Focus and Coverage.
    columns: Mapping[str, str] = field(default_factory=dict)  # With the next two, reading options.
    encoding: str | None = None
    keyphrase_separator: str | None = None
    marker_in_source: bool = False  # Whether a source opens with its target's marker.
    hold_out_languages: Sequence[str] | str = ()  # Evaluated, but not trained on.
    convention: str = "lipkey"  # With the next, how our tasks are scored.
    stem_rouge: bool = False
    keep_leaks: bool = False  # Whether tag lists and headlines stay in the bodies.

    def __post_init__(self) -> None:
        if not isinstance(self.lengths, Mapping) or self.lengths.keys() - DEFAULT_LENGTHS.keys():
            raise UserError(
                f"TASK_FEATURE_LENGTHS must be like {DEFAULT_LENGTHS}, not {self.lengths!r}."
            )
        for name, length in self.lengths.items():
            subject = f"TASK_FEATURE_LENGTHS[{name!r}]"
            require_number(subject, length, int, least=SHORTEST_LENGTH, most=_LONGEST)
        if not isinstance(self.mixtures, Mapping):
            raise UserError(
                "MIXTURES must be like {'mine': {'lipkey_summary': 3, 'lipkey_title': 1}}."
            )
        if not isinstance(self.extra_tasks, Sequence) or not all(map(callable, self.extra_tasks)):
            raise UserError(
                "Data.extra_tasks must be a list of functions, such as [@add_my_tasks]."
            )
        require_number("Data.temperature", self.temperature, float, least=0.1)
        if not isinstance(self.marker_in_source, bool):
            raise UserError(
                f"MARKER_IN_SOURCE must be True or False, not {self.marker_in_source!r}."
            )
        signature(convention=self.convention)  # It refuses an unknown one.
        if not isinstance(self.keep_leaks, bool):
            raise UserError(f"Data.keep_leaks must be True or False, not {self.keep_leaks!r}.")
        self.held_out()

    def held_out(self) -> list[str]:
        """Returns the codes of the languages that are held out."""
        names = self.hold_out_languages or ()
        names = names.split(",") if isinstance(names, str) else names
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise UserError(f"HOLD_OUT_LANGUAGES must be like ['ja', 'ur'], not {names!r}.")
        return sorted({language_code(name) for name in names if name.strip()})

    def corpus(self) -> Corpus:
        if self.data_dir is None:
            raise UserError("No corpus was named. Name its folder, as in --gin.DATA_DIR=corpus.")
        return open_corpus(
            self.data_dir,
            language=self.language,
            columns=self.columns,
            encoding=self.encoding,
            keyphrase_separator=self.keyphrase_separator,
            keep_leaks=self.keep_leaks,
        )

    def check_split(self, split: str) -> None:
        """Finds a missing folder or split before the seconds that TensorFlow takes to load."""
        if self.data_dir is not None:
            corpus = self.corpus()
            if not self.extra_tasks:
                corpus.read(split)

    def register(self, vocabulary: Vocabulary, format: Format | None = None) -> None:
        """Registers our tasks, then the user's, then the user's mixtures.

        `format` is that of a trained model, and wins over `marker_in_source`.
        """
        if not all(map(importlib.util.find_spec, ("tensorflow", "seqio"))):
            raise UserError("Tasks need TensorFlow and SeqIO. Install them: pip install seqio")
        from ringkas.tasks import registry
        from ringkas.tasks.seqio_vocabulary import UsersVocabulary

        if self.data_dir is not None:
            registry.register(
                self.corpus(),
                vocabulary,
                format or Format(self.marker_in_source),
                tfds_data_dir=self.tfds_data_dir,
                temperature=self.temperature,
                scoring={
                    "convention": self.convention,
                    "stem_rouge": self.stem_rouge,
                    "embed": Embedder(FOCUS_COVERAGE_MODEL).layers if self.focus_coverage else None,
                },
            )
        for add_tasks in self.extra_tasks:
            add_tasks(self.data_dir, UsersVocabulary(vocabulary))
        for name, weights in self.mixtures.items():
            registry.register_mixture(name, weights)
