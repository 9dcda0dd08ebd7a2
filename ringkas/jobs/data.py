"""What a job reads: its corpora, and the task or mixture to make of them."""

import importlib.util
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ringkas.corpus import TARGET_FIELDS, Corpus, open_corpus
from ringkas.corpus.article import Fields
from ringkas.corpus.options import FIELDS_EXAMPLE, checked_fields
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.eval.embedder import Embedder
from ringkas.metrics import CONVENTIONS
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL
from ringkas.mixture_weights import check_mixture
from ringkas.settings import Restart, check, setting
from ringkas.spec.model import DEFAULT_LENGTHS
from ringkas.tasks.catalogue import (
    DEFAULT_TEMPERATURE,
    NAME,
    TASKS_EXAMPLE,
    UNNAMED,
    Catalogue,
    Mixtures,
    TaskSpec,
    TaskTable,
    check_tasks,
)
from ringkas.tasks.corpora import Corpora
from ringkas.tasks.formats import Format
from ringkas.tasks.structured import SHORTEST_LENGTH
from ringkas.text import LANGUAGES, language_code
from ringkas.vocabulary.base import MOST_OWN_FIELDS, Vocabulary, is_list_field

_LONGEST = 16_384
_MIXTURE = {"mine": {"lipkey_summary": 3, "lipkey_title": 1}}
_CORPORA = {"pt": "corpora/pt", "ru": {"dir": "corpora/ru", "language": "ru"}}
READING_OPTIONS = ("language", "columns", "encoding", "keyphrase_separator")


def has_seqio() -> bool:
    return all(map(importlib.util.find_spec, ("tensorflow", "seqio")))


def _listed(macro: str, value: Any) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value or ()
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise UserError(f"{macro} must be like ['ja', 'ur'], not {names!r}.")
    return sorted(set(map(str.strip, names)) - {""})


def _language_codes(value: Any) -> list[str]:
    return sorted(set(map(language_code, _listed("HOLD_OUT_LANGUAGES", value))))


def _corpus_names(value: Any) -> list[str]:
    return _listed("HOLD_OUT_CORPORA", value)


def corpus_options(corpora: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns each of CORPORA as a dictionary with a `dir`, and perhaps reading options."""
    found, known = {}, ("dir", *READING_OPTIONS, "keep_leaks")
    for name, entry in corpora.items():
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise UserError(f"A corpus cannot be named {name!r}. Use a-z, 0-9 and _.")
        found[name] = dict(entry) if isinstance(entry, Mapping) else {"dir": entry}
        for key in found[name].keys() - known:
            raise unknown_name(f"option of the corpus {name}", str(key), known)
        if not isinstance(found[name].get("dir"), str | os.PathLike) or not found[name]["dir"]:
            raise UserError(f"The corpus {name} has no folder. CORPORA must be like {_CORPORA}.")
    return found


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
    mixtures: Mixtures = setting({}, name="MIXTURES", like=_MIXTURE, restart=Restart.FREE)
    # Each is called with (data_dir, vocabulary), after our own tasks are registered.
    extra_tasks: Sequence[Callable[[str | None, Any], None]] = setting(
        (), like="[@add_my_tasks]", restart=Restart.FREE
    )
    # Of the `maked_*` mixtures, and of the corpora under a bare name.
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
    # In place of `data_dir`. A corpus's own reading options win over those above.
    corpora: Mapping[str, Any] = setting({}, name="CORPORA", like=_CORPORA, learns=False)
    hold_out_corpora: Sequence[str] | str = setting(
        (), name="HOLD_OUT_CORPORA", restart=Restart.REFUSED, normalise=_corpus_names
    )
    fields: Fields = setting(
        {}, name="FIELDS", like=FIELDS_EXAMPLE, restart=Restart.REFUSED, normalise=checked_fields
    )
    # A restart may add a task, but change none.
    tasks: TaskTable = setting({}, name="TASKS", like=TASKS_EXAMPLE, restart=Restart.REFUSED)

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
        self._check_corpora()
        self._check_tasks()

    def _check_corpora(self) -> None:
        if corpus_options(self.corpora) and self.data_dir is not None:
            raise UserError(
                "DATA_DIR (--data) and CORPORA are both set. Add that folder to CORPORA, or unset "
                "one, as in --gin.DATA_DIR=None or --gin.CORPORA={}."
            )
        for name in set(self.held_out_corpora()) - self.corpora.keys():
            if not self.corpora:
                raise UserError(f"HOLD_OUT_CORPORA has {name!r}, but CORPORA is not set.")
            raise unknown_name("corpus in HOLD_OUT_CORPORA", name, self.corpora)

    def _check_tasks(self) -> None:
        if len(self.fields) > MOST_OWN_FIELDS:
            raise UserError(
                f"FIELDS has {len(self.fields)} fields, and may have {MOST_OWN_FIELDS}."
            )
        check_tasks(self.tasks, [*TARGET_FIELDS, *self.fields])
        for name, row in self.tasks.items():
            subject = f"For the inputs of {name}, TASK_FEATURE_LENGTHS['inputs']"
            least = SHORTEST_LENGTH + len(row.get("inputs", ()))  # Each has a marker.
            require_number(subject, {**DEFAULT_LENGTHS, **self.lengths}["inputs"], int, least=least)
        for name, weights in self.mixtures.items():
            check_mixture(name, weights)
        for name in self.mixtures.keys() & replace(self.catalogue, mixtures={}).names():
            raise UserError(
                f"{name!r} is already a task or mixture. Give your mixture another name."
            )

    @property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.tasks, self.mixtures, sorted(self.corpora) or [UNNAMED])

    @property
    def folders(self) -> dict[str, str]:
        """Each corpus's folder, by its name. There are none if only a user's tasks are used."""
        return {name: str(each["dir"]) for name, each in self._options().items()}

    def trained_specs(self, languages: Collection[str] = LANGUAGES) -> list[TaskSpec]:
        """Returns the tasks that are drawn from, of those that the catalogue knows."""
        held_out = self.held_out(), self.held_out_corpora()
        specs = self.catalogue.drawn(str(self.task), languages)
        return [spec for spec in specs if not spec.is_held_out(*held_out)]

    def used_corpora(self) -> list[str]:
        """Returns the corpora that the task names, or all if only a user's code knows which."""
        named = {spec.corpus for spec in self.catalogue.drawn(str(self.task), undrawn=True)}
        return [name for name in self.folders if name in named or not named]

    def own_fields(self) -> dict[str, str]:
        """Returns `fields` in the order of their markers."""
        return checked_fields(self.fields)

    def is_list(self, field: str) -> bool:
        return is_list_field(field, self.fields)

    def held_out_corpora(self) -> list[str]:
        return _corpus_names(self.hold_out_corpora)

    def held_out(self) -> list[str]:
        """Returns the codes of the languages that are held out."""
        return _language_codes(self.hold_out_languages)

    def corpus(self, name: str = UNNAMED) -> Corpus:
        if not (options := self._options().get(name)):
            raise UserError("No corpus was named. Name its folder, as in --gin.DATA_DIR=corpus.")
        return open_corpus(options.pop("dir"), **options)

    def open_corpora(self) -> Corpora:
        return Corpora({name: self.corpus(name) for name in self.folders})

    def _options(self) -> dict[str, dict[str, Any]]:
        """Returns each corpus's folder and reading options."""
        shared = {name: getattr(self, name) for name in (*READING_OPTIONS, "keep_leaks", "fields")}
        if self.data_dir is not None:
            return {UNNAMED: shared | {"dir": self.data_dir}}
        return {name: shared | own for name, own in sorted(corpus_options(self.corpora).items())}

    def fingerprint(self) -> str | None:
        """Returns a hash of every file that our tasks may read, or None if there is no corpus."""
        return self.open_corpora().fingerprint(self.used_corpora()) if self.folders else None

    def has_dev(self) -> bool:
        return any("dev" in self.corpus(name).splits for name in self.used_corpora())

    def check_split(self, split: str) -> None:
        """Finds a missing folder or split before the seconds that TensorFlow takes to load."""
        corpora = list(self.open_corpora().by_name.values())
        if corpora and not self.extra_tasks and not any(split in x.splits for x in corpora):
            corpora[0].read(split)

    def register(self, vocabulary: Vocabulary, format: Format | None = None) -> None:
        """Registers our tasks, then the user's, then the user's mixtures.

        `format` is that of a trained model, and wins over `marker_in_source`.
        """
        if not has_seqio():
            raise UserError("Tasks need TensorFlow and SeqIO. Install them: pip install seqio")
        from ringkas.tasks import registry
        from ringkas.tasks.seqio_vocabulary import UsersVocabulary

        if self.folders:
            registry.register(
                self.open_corpora().by_name,
                vocabulary,
                format or Format(self.marker_in_source),
                tasks=self.tasks,
                tfds_data_dir=self.tfds_data_dir,
                temperature=self.temperature,
                held_out_corpora=self.held_out_corpora(),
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
