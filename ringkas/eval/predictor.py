"""Predicts articles' summaries, titles and keyphrases, with whichever engine the weights name."""

import collections
import dataclasses
import functools
import itertools
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from etils import epath

from ringkas.checkpoints.weights import Weights, is_ours, open_weights
from ringkas.corpus import TARGET_FIELDS, Article
from ringkas.corpus.tag_file import checked_tags
from ringkas.decoding.generator import engine_for
from ringkas.decoding.scheduler import Scheduler
from ringkas.decoding.second_search import fanned_out
from ringkas.errors import UserError, unknown_name
from ringkas.eval.choices import Choices
from ringkas.eval.tags import GIVEN_TAGS, Keyphrases, TagList, from_tagger
from ringkas.eval.writer import Order, Writer, Written
from ringkas.spec.decoding import Changes, Decoding, changed_decoding
from ringkas.tasks import structured
from ringkas.tasks.formats import choose_format
from ringkas.tasks.tally import Tally

if TYPE_CHECKING:  # An export runs without JAX.
    from ringkas.devices.hardware import Hardware

_logger = logging.getLogger(__name__)
CHUNK = 1024  # Articles that are sorted by length together.

_Fields = tuple[str, ...]


class Predictor:
    """Writes fields for articles. Threads may share one, and their articles share its batches."""

    def __init__(
        self,
        checkpoint: epath.PathLike | Weights,
        *,
        decoding: Changes | None = None,
        hardware: "Hardware | Mapping[str, Any] | None" = None,
        keyphrases_from: epath.PathLike | None = None,
        tags: Iterable[str] | None = None,
    ) -> None:
        """`checkpoint` is a run folder, one `checkpoint_<step>` in it, or a CTranslate2 export.

        `decoding` changes the run's settings by field, as in `{"title": {"beam_size": 1}}`.
        `hardware` may also be a mapping of some of its settings, which needs no JAX.
        `keyphrases_from` is another run or a saved tagger, whose keyphrases this run then reads.
        With `tags`, every keyphrase is one of them.
        """
        if not isinstance(checkpoint, Weights):
            checkpoint = open_weights(checkpoint, ours=True)
        self._weights = checkpoint
        self._spec = spec = checkpoint.spec
        self._known = *TARGET_FIELDS, *spec.own_fields
        self._engine = engine_for(checkpoint)
        self._opening = threading.Lock()
        self._opened: Scheduler | None = None
        self._format = choose_format(spec.marker_in_source, spec.prompts)
        self._format.check_room(checkpoint.vocabulary, spec.lengths["inputs"])

        hardware = hardware or {}
        self._hardware = hardware if isinstance(hardware, Mapping) else _not_default(hardware)
        for setting, value in self._hardware.items():
            self._require_honoured(setting, value, f"{setting}={value}")
        self._choices = self._changed(Choices(spec.decoding), decoding or {})

        self._keyphrases: Keyphrases | None = None
        self._tags: TagList | None = None
        listed = None if tags is None else checked_tags(tags)
        if keyphrases_from is not None:
            self._keyphrases = self._keyphrase_source(keyphrases_from, listed, decoding)
        elif listed:
            self._require("keyphrases", "Give --tags a run that does, or add --keyphrases-from.")
            self._tags = TagList(listed, checkpoint.vocabulary, spec.lengths["targets"])
        self._writer = Writer(spec, checkpoint.vocabulary, self._format, self._tags)

    def _changed(self, choices: Choices, changes: Changes) -> Choices:
        """Returns the choices with these changes, if the engine can honour the result."""
        decoding = changed_decoding(choices.decoding, changes)
        listed = set(choices.listed)
        for field in self._spec.fields:
            asked = _not_default(decoding[field]) | dict(changes.get(field, {}))
            for setting, value in asked.items():
                self._require_honoured(setting, value, f"{setting}={value} for the {field}")
            if "alternatives" in asked:
                listed.add(field)
        return Choices(decoding, listed)

    def _require_honoured(self, setting: str, value: Any, shown: str) -> None:
        if value is not None and not self._engine.honours(setting, value):
            raise UserError(
                f"{self._engine.name} cannot honour {shown}. Use the run itself for that."
            )

    def _keyphrase_source(
        self, path: epath.PathLike, tags: list[str] | None, decoding: Changes | None
    ) -> Keyphrases:
        if not self.reads_keyphrases:
            raise UserError(
                f"The run learned {self._spec.task}, which reads no keyphrases. Leave "
                "--keyphrases-from out, or train on lipkey_summary_given_keyphrases."
            )
        if not is_ours(path):
            return from_tagger(path, tags, self.decoding["keyphrases"].top or GIVEN_TAGS)
        ours = {field: x for field, x in (decoding or {}).items() if field in TARGET_FIELDS}
        other = Predictor(path, decoding=ours, hardware=self._hardware, tags=tags)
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
        return tuple(field for field in self._known if field in [*self._spec.fields, *given])

    @property
    def own_fields(self) -> dict[str, str]:
        """The fields of one's own that it knows, as `read_articles` takes them."""
        return self._spec.own_fields

    @property
    def decoding(self) -> Mapping[str, Decoding]:
        return self._choices.decoding

    @property
    def reads_keyphrases(self) -> bool:
        sources = itertools.chain.from_iterable(self._spec.fields.values())
        return any("keyphrases" in given for given in sources)

    @property
    def translates(self) -> bool:
        return bool(self._spec.translates)

    @property
    def languages(self) -> list[str]:
        """Those that it has learnt to answer in. A run of an early format does not know them."""
        return sorted({self._spec.translates.get(code, code) for code in self._spec.languages})

    def predict(
        self,
        articles: Iterable[Article],
        fields: Sequence[str] | None = None,
        *,
        decoding: Changes | None = None,
        scores: bool = False,
        check: bool = False,
        grounded: bool = False,
        cancelled: threading.Event | None = None,
    ) -> Iterator[Article]:
        """Yields a prediction for each article, in order, with its id, language and `fields`.

        `decoding` changes the settings for this call. `scores` adds each field's score, and
        `check` the names and numbers that the article lacks. `grounded` prefers the best
        alternative that has none. A `Prediction`'s `notes` say what could not be read or written.
        Once `cancelled` is set, the search is dropped and `CancelledError` is raised.
        """
        fields = self.checked_fields(fields)
        choices = self._changed(self._choices, decoding or {})
        choices = replace(choices, scores=scores, check=check, grounded=grounded)
        if (check or grounded) and self.translates:
            raise UserError("--check and --grounded cannot compare texts in two languages.")
        stream = functools.partial(self._stream, choices=choices, cancelled=cancelled)
        if self._keyphrases:
            return _after_keyphrases(self._keyphrases, stream, articles, fields)
        return stream(iter(articles), fields)

    def variants(
        self, articles: Sequence[Article], field: str, settings: Sequence[Decoding]
    ) -> list[list[Article]]:
        """Returns the predictions under each of these searches, which share the source pass."""
        orders = []
        for article in articles:
            given = self._input_fields(article, field)
            order = self._order(article, given, (field,), self._choices)
            targets = [self._writer.target(field, order.language, how) for how in settings]
            orders.append(order._replace(request=order.request._replace(targets=targets)))
        blanks = [Article(each.id, self._language(each)) for each in articles]
        texts = self._writer.best_texts(self._scheduler.generate, orders)
        return [
            [blank.with_values({field: text}) for blank, text in zip(blanks, column, strict=True)]
            for column in zip(*texts, strict=True)
        ]

    def load(self) -> None:
        """Loads the weights now. Otherwise the first prediction does."""
        _ = self._scheduler

    def warm_up(
        self, decoding: Changes | None = None, *, cancelled: threading.Event | None = None
    ) -> None:
        """Loads the weights, and compiles all that its settings need with any such changes.

        After that, no number or length of articles compiles anything.
        """
        fields = [field for field in self.checked_fields(None) if field in self._spec.fields]
        choices = self._changed(self._choices, decoding or {})
        article = Article("", self._weights.vocabulary.any_language, "a")
        orders = [self._order(article, (), each, choices) for each in self._by_source(fields)]
        requests = [order.request for order in orders]
        requests += [
            fanned_out(request._replace(targets=[target]))
            for request in requests
            for target in request.targets
            if target.decoding.may_fan_out
        ]
        for batch in self._scheduler.generator.warm_up(requests):
            self._scheduler.generate(batch, cancelled)

    def checked_fields(self, fields: Sequence[str] | None) -> _Fields:
        task = self._spec.task
        if not self.fields:
            raise UserError(
                f"The run learned {task}, whose inputs are not our articles. Use `ringkas infer`."
            )
        for field in fields or ():
            if field not in self._known:
                raise unknown_name("field", field, self._known)
            self._require(field, "Ask for those, or train on lipkey_multitask_all.")
        return tuple(dict.fromkeys(fields or self.fields))

    @property
    def _scheduler(self) -> Scheduler:
        with self._opening:  # Threads that begin together must not each load the weights.
            if self._opened is None:
                tags = self._tags.phrases if self._tags else ()
                self._opened = Scheduler(self._engine.open(self._weights, self._hardware, tags))
            return self._opened

    def _stream(
        self,
        articles: Iterator[Article],
        fields: _Fields,
        choices: Choices,
        cancelled: threading.Event | None,
    ) -> Iterator[Article]:
        tally = Tally(self._weights.vocabulary.unknown_id)
        lacking: collections.Counter[str] = collections.Counter()
        while chunk := list(itertools.islice(articles, CHUNK)):
            written = [Written({}, []) for _ in chunk]
            for (given, targets), members in self._groups(chunk, fields).items():
                orders = [self._order(chunk[i], given, targets, choices, tally) for i in members]
                generate = functools.partial(self._scheduler.generate, cancelled=cancelled)
                for index, part in zip(members, self._writer.write(generate, orders), strict=True):
                    written[index].texts.update(part.texts)
                    written[index].notes.extend(part.notes)
            for article, (texts, notes) in zip(chunk, written, strict=True):
                read = {"article"}.union(*(self._input_fields(article, x) for x in fields))
                lacking.update(name for name in read if not structured.has_field(article, name))
                yield choices.prediction(article, self._language(article), texts, notes)
        tally.report("predict")
        for name, count in sorted(lacking.items()):
            result = "got empty predictions" if name == "article" else "were read without it"
            _logger.warning(
                "%d articles have no %r, which the run reads; they %s.", count, name, result
            )

    def _groups(
        self, articles: Sequence[Article], fields: _Fields
    ) -> dict[tuple[_Fields, _Fields], list[int]]:
        """Returns the articles' indices, by the fields to give and those to write from them."""
        groups = collections.defaultdict(list)
        for index, article in enumerate(articles):
            by_given = collections.defaultdict(list)
            for field in fields:
                by_given[self._input_fields(article, field)].append(field)
            for given, same in by_given.items():
                for targets in self._by_source(same):
                    groups[given, targets].append(index)
        return groups

    def _by_source(self, fields: Sequence[str]) -> list[_Fields]:
        """Groups the fields that are written from one source, and so share its encoder pass."""
        return [tuple(fields)] if self._format.shares_source else [(field,) for field in fields]

    def _input_fields(self, article: Article, field: str) -> _Fields:
        """Returns the fields to give with the body: the largest trained set that it has."""

        def fit(given: Sequence[str]) -> tuple[int, int]:
            return sum(not structured.has_field(article, name) for name in given), -len(given)

        return tuple(min(self._spec.fields[field], key=fit))

    def _language(self, article: Article) -> str:
        return self._spec.translates.get(article.language, article.language)

    def _order(
        self,
        article: Article,
        given: _Fields,
        fields: _Fields,
        choices: Choices,
        tally: Tally | None = None,
    ) -> Order:
        decoding = {field: choices.search(field) for field in fields}
        return self._writer.order(article, given, self._language(article), decoding, tally)


def _after_keyphrases(
    source: Keyphrases,
    stream: Callable[[Iterator[Article], _Fields], Iterator[Article]],
    articles: Iterable[Article],
    fields: _Fields,
) -> Iterator[Article]:
    """Predicts keyphrases with `source` first, and gives them to `stream` with each article."""
    own, theirs = itertools.tee(articles)
    pairs = zip(own, source(theirs), strict=True)
    tagged = (replace(article, keyphrases=found.keyphrases) for article, found in pairs)
    read, kept = itertools.tee(tagged)
    others = tuple(field for field in fields if field != "keyphrases")
    for prediction, article in zip(stream(read, others), kept, strict=True):
        shown = article.keyphrases if "keyphrases" in fields else None
        yield replace(prediction, keyphrases=shown)


def _not_default(settings: Any) -> dict[str, Any]:
    """Returns those of a dataclass's values that differ from its defaults."""
    values = {field: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    return {field.name: value for field, value in values.items() if value != field.default}
