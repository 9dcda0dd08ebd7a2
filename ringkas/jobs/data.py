"""What a job reads: a corpus, and the task or mixture to make of it."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ringkas.corpus import Corpus, open_corpus
from ringkas.errors import UserError, require_number
from ringkas.eval.embedder import Embedder
from ringkas.metrics import CONVENTIONS
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL
from ringkas.settings import Restart, check, setting
from ringkas.spec.model import DEFAULT_LENGTHS
from ringkas.tasks.catalogue import DEFAULT_TEMPERATURE
from ringkas.tasks.formats import Format
from ringkas.tasks.structured import SHORTEST_LENGTH
from ringkas.text import language_code
from ringkas.vocabulary.base import Vocabulary

_LONGEST = 16_384
_MIXTURE = {"mine": {"lipkey_summary": 3, "lipkey_title": 1}}


def has_seqio() -> bool:
    return all(map(importlib.util.find_spec, ("tensorflow", "seqio")))


def _language_codes(value: Any) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value or ()
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise UserError(f"HOLD_OUT_LANGUAGES must be like ['ja', 'ur'], not {names!r}.")
    return sorted({language_code(name) for name in names if name.strip()})


@dataclass(frozen=True)
class Data:
    """A restart is free to change how the corpus is read and mixed: it compares the outcome."""

    # Evaluation and inference default to the run's.
    task: str | None = setting(
        None, name="MIXTURE_OR_TASK_NAME", restart=Restart.REFUSED, stored_as="task"
    )
    data_dir: str | None = setting(None, name="DATA_DIR", learns=False)
    lengths: Mapping[str, int] = setting({}, name="TASK_FEATURE_LENGTHS", like=DEFAULT_LENGTHS)
    # Of the records that name none.
    language: str | None = setting(None, name="LANGUAGE", restart=Restart.FREE)
    mixtures: Mapping[str, Mapping[str, float]] = setting(
        {}, name="MIXTURES", like=_MIXTURE, restart=Restart.FREE
    )
    # Each is called with (data_dir, vocabulary), after our own tasks are registered.
    extra_tasks: Sequence[Callable[[str | None, Any], None]] = setting(
        (), like="[@add_my_tasks]", restart=Restart.FREE
    )
    # Of the `maked_*` mixtures.
    temperature: float = setting(DEFAULT_TEMPERATURE, least=0.1, restart=Restart.FREE)
    tfds_data_dir: str | None = setting(None, learns=False)
    # Whether our tasks also score Focus and Coverage.
    focus_coverage: bool = setting(False, learns=False)
    columns: Mapping[str, str] | None = setting(
        {}, name="COLUMNS", like={"article": "isi"}, restart=Restart.FREE
    )
    encoding: str | None = setting(None, name="ENCODING", restart=Restart.FREE)
    keyphrase_separator: str | None = setting(
        None, name="KEYPHRASE_SEPARATOR", restart=Restart.FREE
    )
    # Whether a source opens with its target's marker.
    marker_in_source: bool = setting(False, name="MARKER_IN_SOURCE", restart=Restart.REFUSED)
    # Evaluated, but not trained on.
    hold_out_languages: Sequence[str] | str = setting(
        (), name="HOLD_OUT_LANGUAGES", restart=Restart.REFUSED, normalise=_language_codes
    )
    # With the next, how our tasks are scored.
    convention: str = setting("lipkey", choices=CONVENTIONS, restart=Restart.REFUSED)
    stem_rouge: bool = setting(False, restart=Restart.REFUSED)
    # Whether tag lists and headlines stay in the bodies.
    keep_leaks: bool = setting(False, restart=Restart.FREE)

    def __post_init__(self) -> None:
        check(self)
        if self.lengths.keys() - DEFAULT_LENGTHS.keys():
            raise UserError(
                f"TASK_FEATURE_LENGTHS must be like {DEFAULT_LENGTHS}, not {self.lengths!r}."
            )
        for name, length in self.lengths.items():
            subject = f"TASK_FEATURE_LENGTHS[{name!r}]"
            require_number(subject, length, int, least=SHORTEST_LENGTH, most=_LONGEST)
        if not all(map(callable, self.extra_tasks)):
            raise UserError("Data.extra_tasks must list functions, as in [@add_my_tasks].")

    def held_out(self) -> list[str]:
        """Returns the codes of the languages that are held out."""
        return _language_codes(self.hold_out_languages)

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

    def fingerprint(self) -> str | None:
        """Returns a hash of every file that our tasks may read, or None if there is no corpus."""
        return None if self.data_dir is None else self.corpus().fingerprint()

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
        if not has_seqio():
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
