"""Predicts articles' summaries, titles and keyphrases, from a run or from a CTranslate2 export."""

import collections
import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from etils import epath

from ringkas.checkpoints.ctranslate2_folder import Export, cannot_honour, check_exportable
from ringkas.checkpoints.weights import Weights, is_ours, open_weights
from ringkas.corpus import TARGET_FIELDS, Article
from ringkas.corpus.tag_file import checked_tags
from ringkas.errors import UserError, unknown_name
from ringkas.eval.choices import Choices
from ringkas.eval.tags import Keyphrases, TagList, from_tagger
from ringkas.eval.writer import Order, Writer, Written
from ringkas.spec.decoding import Changes, changed_decoding
from ringkas.tasks import structured
from ringkas.tasks.formats import choose_format
from ringkas.tasks.tally import Tally

# An export runs without JAX, and a run without CTranslate2, so each is imported when it is needed.
if TYPE_CHECKING:
    from ringkas.decoding.ctranslate2_engine import CTranslate2Engine
    from ringkas.decoding.engine import Engine
    from ringkas.devices.hardware import Hardware

_logger = logging.getLogger(__name__)
CHUNK = 1024  # Articles that are sorted by length together.

_Fields = tuple[str, ...]


class Predictor:
    def __init__(
        self,
        checkpoint: epath.PathLike | Weights,
        *,
        decoding: Changes | None = None,
        hardware: "Hardware | None" = None,
        keyphrases_from: epath.PathLike | None = None,
        tags: Iterable[str] | None = None,
        batch_size: int | None = None,
    ) -> None:
        """`checkpoint` is a run folder, one `checkpoint_<step>` in it, or a CTranslate2 export.

        `decoding` changes the run's settings by field, as in `{"title": {"beam_size": 1}}`.
        `keyphrases_from` is another run or a saved tagger, whose keyphrases this run then reads.
        With `tags`, every keyphrase is one of them.
        """
        is_open = isinstance(checkpoint, Weights)
        self._run = run = checkpoint if is_open else open_weights(checkpoint, ours=True)
        if isinstance(run, Export):
            self._batch_size = batch_size or _batch_size_for_export(hardware)
        self._spec, self._hardware = run.spec, hardware
        self._format = choose_format(run.spec.marker_in_source, run.spec.prompts)
        self._format.check_room(run.vocabulary, run.spec.lengths["inputs"])
        self._keyphrases: Keyphrases | None = None
        self._tags: TagList | None = None
        self._choices = Choices(run.spec.decoding)
        self._choices = self._changed(decoding or {})
        listed = None if tags is None else checked_tags(tags)
        if keyphrases_from is not None:
            self._keyphrases = self._keyphrase_source(keyphrases_from, listed, decoding)
        elif listed:
            self._require("keyphrases", "Give --tags a run that does, or add --keyphrases-from.")
            if isinstance(run, Export):
                raise cannot_honour("--tags")
            self._tags = TagList(listed, self._run.vocabulary, self._spec.lengths["targets"])
        self._writer = Writer(run.spec, run.vocabulary, self._format, self._tags)

    def _changed(self, changes: Changes) -> Choices:
        decoding = changed_decoding(self._choices.decoding, changes)
        for field in self._spec.fields if isinstance(self._run, Export) else ():
            check_exportable(field, decoding[field], changes.get(field, {}))
        asked = {*self._choices.listed, *(f for f in changes if "alternatives" in changes[f])}
        return Choices(decoding, asked | {f for f, how in decoding.items() if how.alternatives > 1})

    def _keyphrase_source(
        self, path: epath.PathLike, tags: list[str] | None, decoding: Changes | None
    ) -> Keyphrases:
        if not self.reads_keyphrases:
            raise UserError(
                f"The run learned {self._spec.task}, which reads no keyphrases. Leave "
                "--keyphrases-from out, or train on lipkey_summary_given_keyphrases."
            )
        if not is_ours(path):
            return from_tagger(path, tags)
        other = Predictor(path, decoding=decoding, hardware=self._hardware, tags=tags)
        other._require("keyphrases", "Give --keyphrases-from a run that does.")
        return functools.partial(other.predict, fields=["keyphrases"])

    def _require(self, field: str, cure: str) -> None:
        if field not in self.fields:
            raise UserError(
                f"The run learned {self._spec.task}, which writes "
                f"{', '.join(self.fields) or 'other texts'} and no {field}. {cure}"
            )

    @property
    def fields(self) -> _Fields:
        """The fields that it can write: the run's own, and keyphrases from `keyphrases_from`."""
        given = ["keyphrases"] if self._keyphrases else []
        return tuple(field for field in TARGET_FIELDS if field in [*self._spec.fields, *given])

    @property
    def reads_keyphrases(self) -> bool:
        sources = itertools.chain.from_iterable(self._spec.fields.values())
        return any("keyphrases" in given for given in sources)

    @property
    def translates(self) -> bool:
        return bool(self._spec.translates)

    def predict(
        self,
        articles: Iterable[Article],
        fields: Sequence[str] | None = None,
        *,
        decoding: Changes | None = None,
        scores: bool = False,
        check: bool = False,
        grounded: bool = False,
    ) -> Iterator[Article]:
        """Yields a prediction for each article, in order, with its id, language and `fields`.

        `decoding` changes the settings for this call. `scores` adds each field's score, and
        `check` the names and numbers that the article lacks. `grounded` prefers the best
        alternative that has none. A `Prediction`'s `notes` say what could not be read or written.
        """
        fields = self._checked_fields(fields)
        choices = replace(
            self._changed(decoding or {}), scores=scores, check=check, grounded=grounded
        )
        if (check or grounded) and self.translates:
            raise UserError("--check and --grounded cannot compare texts in two languages.")
        if self._keyphrases:
            return self._with_keyphrases(self._keyphrases, articles, fields, choices)
        if self._tags and "keyphrases" not in fields:
            raise UserError("--tags applies to keyphrases. Add them to --fields.")
        return self._stream(iter(articles), fields, choices)

    def warm_up(self, decoding: Changes | None = None) -> None:
        """Loads the weights, and compiles all that its settings need with any such changes.

        After that, no number or length of articles compiles anything.
        """
        fields = [field for field in self._checked_fields(None) if field in self._spec.fields]
        languages = self._run.vocabulary.options.get("languages") or ["en"]
        article, choices = Article("", next(iter(languages)), "a"), self._changed(decoding or {})
        groups = [tuple(fields)] if self._format.shares_source else zip(fields)
        orders = [self._order(article, (), each, choices) for each in groups]
        self._engine.warm_up(list(map(self._writer.request, orders)))

    def _with_keyphrases(
        self, source: Keyphrases, articles: Iterable[Article], fields: _Fields, choices: Choices
    ) -> Iterator[Article]:
        """Predicts keyphrases with `source` first, and gives them to the run as input."""
        own, theirs = itertools.tee(articles)
        pairs = zip(own, source(theirs), strict=True)
        read, kept = itertools.tee(replace(a, keyphrases=found.keyphrases) for a, found in pairs)
        others = tuple(field for field in fields if field != "keyphrases")
        written = self._stream(read, others, choices)
        for prediction, article in zip(written, kept, strict=True):
            shown = article.keyphrases if "keyphrases" in fields else None
            yield replace(prediction, keyphrases=shown)

    def _checked_fields(self, fields: Sequence[str] | None) -> _Fields:
        task = self._spec.task
        if not self.fields:
            raise UserError(
                f"The run learned {task}, whose inputs are not our articles. Use `ringkas infer`."
            )
        for field in fields or ():
            if field not in TARGET_FIELDS:
                raise unknown_name("field", field, TARGET_FIELDS)
            self._require(field, "Ask for those, or train on lipkey_multitask_all.")
        return tuple(dict.fromkeys(fields or self.fields))

    @functools.cached_property
    def _engine(self) -> "Engine | CTranslate2Engine":
        run = self._run
        if isinstance(run, Export):
            from ringkas.decoding.ctranslate2_engine import CTranslate2Engine

            length = run.spec.lengths["targets"]
            return CTranslate2Engine(run.file, run.vocabulary, length, self._batch_size)
        from ringkas.decoding.engine import LESS_MEMORY, Engine
        from ringkas.devices.hardware import Hardware
        from ringkas.devices.memory import memory_explained

        hardware, trie = self._hardware or Hardware(), self._tags.trie if self._tags else None
        with memory_explained(LESS_MEMORY):
            config, params = run.load(hardware.mesh())
            return Engine(run.spec, config, run.vocabulary, params, hardware, trie)

    def _stream(
        self, articles: Iterator[Article], fields: _Fields, choices: Choices
    ) -> Iterator[Article]:
        tally = Tally(self._run.vocabulary.unknown_id)
        lacking: collections.Counter[str] = collections.Counter()
        while chunk := list(itertools.islice(articles, CHUNK)):
            # Fields that read the same source share its encoder pass.
            groups: dict[tuple[_Fields, _Fields], list[int]] = collections.defaultdict(list)
            for index, article in enumerate(chunk):
                contexts = {field: self._input_fields(article, field) for field in fields}
                for given in set(contexts.values()):
                    same = tuple(field for field in fields if contexts[field] == given)
                    for targets in [same] if self._format.shares_source else zip(same):
                        groups[given, targets].append(index)
                read = {"article"}.union(*contexts.values())
                lacking.update(name for name in read if not structured.has_field(article, name))
            written = [Written({}, []) for _ in chunk]
            for (given, targets), members in groups.items():
                orders = [self._order(chunk[i], given, targets, choices) for i in members]
                parts = self._writer.write(self._engine.generate, orders, tally)
                for index, part in zip(members, parts, strict=True):
                    written[index].texts.update(part.texts)
                    written[index].notes.extend(part.notes)
            for article, (texts, notes) in zip(chunk, written, strict=True):
                yield choices.prediction(article, self._language(article), texts, notes)
        tally.report("predict")
        for name, count in sorted(lacking.items()):
            result = "got empty predictions" if name == "article" else "were read without it"
            _logger.warning(
                "%d articles have no %r, which the run reads; they %s.", count, name, result
            )

    def _input_fields(self, article: Article, field: str) -> _Fields:
        """Returns the fields to give with the body: the largest trained set that it has."""

        def fit(given: Sequence[str]) -> tuple[int, int]:
            return sum(not structured.has_field(article, name) for name in given), -len(given)

        return tuple(min(self._spec.fields[field], key=fit))

    def _language(self, article: Article) -> str:
        return self._spec.translates.get(article.language, article.language)

    def _order(self, article: Article, given: _Fields, fields: _Fields, choices: Choices) -> Order:
        decoding = {field: choices.search(field) for field in fields}
        return Order(article, given, self._language(article), decoding)


def _batch_size_for_export(hardware: "Hardware | None") -> int:
    if hardware is None:
        return 16
    for name, value in vars(hardware).items():
        if name != "decode_batch_size" and value != getattr(type(hardware), name):
            raise cannot_honour(f"Hardware.{name}={value}")
    return hardware.decode_batch_size
