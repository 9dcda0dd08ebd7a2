"""The models that a server holds, and what a request asks of them."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ringkas.checkpoints.weights import is_ours
from ringkas.corpus import TARGET_FIELDS, Article, to_record
from ringkas.errors import UserError
from ringkas.eval.predictor import Predictor
from ringkas.extract.tagger import TagRules, load_tagger
from ringkas.extract.tagger.storage import is_tagger
from ringkas.serve.schema import FieldName, GeneratorOptions, PredictRequest, TaggerOptions
from ringkas.text import detect_language

_PAGE_TITLES = {"alternatives": 4, "max_chars": 70}  # The kind that `page.html` asks for.


class Models:
    """A tagger, generators, or both. A field comes from the tagger, or the first that writes it."""

    def __init__(
        self,
        paths: Sequence[str],
        open_generator: Callable[..., Predictor] = Predictor,
        lists: Mapping[str, Any] | None = None,
    ) -> None:
        """Loads the models and warms them up. `lists` has the arguments of `TagRules`."""
        for path in paths:
            if not is_tagger(path) and not is_ours(path):
                raise UserError(f"{path} is no saved tagger, run or CTranslate2 export.")
        taggers = list(filter(is_tagger, paths))
        if len(taggers) > 1:
            raise UserError(
                "A server holds one tagger. Fit one on all the articles, in any languages."
            )
        self._lists = dict(lists or {})
        if not taggers and (unused := sorted(self._lists.keys() - {"tags"})):
            raise UserError(f"--{unused[0]} applies to a tagger, and none was named.")
        self._rules = TagRules(**self._lists)
        self.tagger = load_tagger(taggers[0]) if taggers else None
        self._writers: dict[str, Predictor] = {}
        for path in (path for path in paths if path not in taggers):
            predictor = open_generator(path, **({} if taggers else self._lists))
            if not (new := [field for field in predictor.fields if field not in self.fields]):
                raise UserError(f"{path} writes no field that the other models lack. Leave it out.")
            self._writers |= dict.fromkeys(new, predictor)
        self._warm_up()

    @property
    def generated(self) -> list[str]:
        return [field for field in TARGET_FIELDS if field in self._writers]

    @property
    def fields(self) -> list[str]:
        return self.generated + ["keyphrases"] * bool(self.tagger)

    @property
    def can_check(self) -> bool:
        return bool(self._writers) and not any(x.translates for x in self._writers.values())

    def check(self, request: PredictRequest) -> None:
        """Refuses a field that no model writes, and an option that none of them would use."""
        for field in set(request.fields or ()) - set(self.fields):
            raise UserError(f"No model here writes the {field}, only {', '.join(self.fields)}.")
        for kind, options, is_there in (
            ("tagger", TaggerOptions, self.tagger),
            ("generator", GeneratorOptions, self._writers),
        ):
            for name in () if is_there else request.changed(options):
                raise UserError(f"{name} is an option of a {kind}, and this server has none.")

    def wants_tags(self, request: PredictRequest) -> bool:
        return bool(self.tagger) and "keyphrases" in (request.fields or self.fields)

    def reads_tags(self, request: PredictRequest) -> bool:
        return bool(self.tagger) and any(x.reads_keyphrases for x in self.generators(request))

    def generators(self, request: PredictRequest) -> dict[Predictor, list[FieldName]]:
        """Returns the generators that the request needs, each with its fields."""
        by_predictor: dict[Predictor, list[FieldName]] = {}
        wanted: Sequence[Any] = request.fields or self.generated
        for field in dict.fromkeys(field for field in wanted if field in self._writers):
            by_predictor.setdefault(self._writers[field], []).append(field)
        return by_predictor

    def tag(self, request: PredictRequest, articles: Sequence[Article]) -> list[Article]:
        """Returns the tags that the request wants, or that its generators read."""
        assert self.tagger
        own = {"tags": request.tags, "merge": request.merge}
        lists: dict[str, Any] = self._lists | {name: x for name, x in own.items() if x is not None}
        if request.block:
            lists["block"] = [*lists.get("block", ()), *request.block]
        rules = self._rules if lists == self._lists else TagRules(**lists)
        options: dict[str, Any] = {}
        if self.wants_tags(request):
            options = {"top": request.top, "scores": request.scores, "threshold": request.threshold}
        shown = (replace(each, title=None) if request.no_title else each for each in articles)
        return [self.tagger.predict(each, rules=rules, **options) for each in shown]

    def generate(
        self, request: PredictRequest, articles: Sequence[Article], cancelled: threading.Event
    ) -> list[list[Article]]:
        """Returns each generator's predictions."""
        columns = []
        for predictor, fields in self.generators(request).items():
            predictions = predictor.predict(
                articles,
                fields,
                decoding={field: request.decoding(field) for field in fields},
                scores=request.scores,
                check=request.check,
                grounded=request.grounded,
                cancelled=cancelled,
            )
            columns.append(list(predictions))
        return columns

    def _warm_up(self) -> None:
        """Loads all that a first request would wait for."""
        detect_language("warm")
        for code, training in self.tagger.by_language.items() if self.tagger else ():
            assert self.tagger
            text = ", ".join(training.tags.spellings[:20]).title()
            self.tagger.predict(Article("", code, text), rules=self._rules)
        for predictor in set(self._writers.values()):
            predictor.warm_up()
        if "title" in self._writers:
            self._writers["title"].warm_up({"title": _PAGE_TITLES})


def combined(parts: Sequence[Article]) -> dict[str, Any]:
    """Returns the record of one article's predictions from several models."""
    record: dict[str, Any] = {}
    for key, value in (item for part in parts for item in to_record(part).items()):
        if key == "notes":
            value = list(dict.fromkeys([*record.get(key, ()), *value]))
        record[key] = record.get(key, {}) | value if isinstance(value, dict) else value
    return record
