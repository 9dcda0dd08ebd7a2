"""The models that a server holds, and what a request asks of them."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ringkas.checkpoints.weights import is_ours
from ringkas.corpus import TARGET_FIELDS, Article, to_record
from ringkas.corpus.article import PHRASES
from ringkas.errors import UserError, unknown_name
from ringkas.eval.predictor import Predictor
from ringkas.eval.tags import GIVEN_TAGS
from ringkas.extract.pipeline import Method
from ringkas.extract.tagger import TagRules, load_tagger
from ringkas.extract.tagger.storage import is_tagger
from ringkas.serve.schema import FieldName, GeneratorOptions, PredictRequest, TaggerOptions
from ringkas.text import detect_language

# The kinds of search that `page/desk.js` asks for.
_PAGE_TITLES = ({"alternatives": 4}, {"alternatives": 4, "max_chars": 70})


class Models:
    """A tagger, generators, or both. A field comes from the tagger, or the first that writes it."""

    def __init__(
        self,
        paths: Sequence[str],
        open_generator: Callable[..., Predictor] = Predictor,
        lists: Mapping[str, Any] | None = None,
    ) -> None:
        """Loads the models. `lists` has the arguments of `TagRules`."""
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
            predictor = open_generator(path)
            if not (new := [field for field in predictor.fields if field not in self.fields]):
                raise UserError(f"{path} writes no field that the other models lack. Leave it out.")
            if "keyphrases" in new and self._lists:
                predictor = open_generator(path, **self._lists)
            self._writers |= dict.fromkeys(new, predictor)
        if self._lists and "keyphrases" not in self.fields:
            raise UserError("--tags applies to keyphrases, and no model here writes any.")
        self.is_warm = False
        self._load()

    @property
    def generated(self) -> list[str]:
        return [field for field in (*TARGET_FIELDS, *self.own_fields) if field in self._writers]

    @property
    def own_fields(self) -> dict[str, str]:
        """The fields of one's own that any generator reads or writes."""
        return {name: kind for x in self._writers.values() for name, kind in x.own_fields.items()}

    @property
    def fields(self) -> list[str]:
        return self.generated + ["keyphrases"] * bool(self.tagger)

    @property
    def languages(self) -> dict[str, list[str]]:
        """By field, the languages that its model has learnt to write."""
        known = {field: list(writer.languages) for field, writer in self._writers.items()}
        if self.tagger:
            known["keyphrases"] = list(filter(self.tagger.has_learnt, self.tagger.by_language))
        return known

    @property
    def can_check(self) -> bool:
        return bool(self._writers) and not any(x.translates for x in self._writers.values())

    def check(self, request: PredictRequest) -> None:
        """Refuses a field that no model writes, and an option that none of them would use."""
        known = *TARGET_FIELDS, *self.own_fields
        for field in (
            *(request.fields or ()),
            *(request.max_chars or ()),
            *(request.max_words or ()),
        ):
            if field not in known:
                raise unknown_name("field", field, known)
        for field in set(request.fields or ()) - set(self.fields):
            raise UserError(f"No model here writes the {field}, only {', '.join(self.fields)}.")
        lists = {"keyphrases", *(x for x, kind in self.own_fields.items() if kind == PHRASES)}
        if request.top and lists.isdisjoint(self.fields):
            raise UserError("top applies to keyphrases, and no model here writes any.")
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

    def tagging(self, request: PredictRequest) -> Callable[[Article], Article]:
        """Returns a function that gives an article's tags, under the request's options."""
        tagger = self.tagger
        assert tagger
        own = {"tags": request.tags, "merge": request.merge}
        lists: dict[str, Any] = self._lists | {name: x for name, x in own.items() if x is not None}
        if request.block:
            lists["block"] = [*lists.get("block", ()), *request.block]
        rules = self._rules if lists == self._lists else TagRules(**lists)

        def tag(article: Article) -> Article:
            return tagger.predict(
                replace(article, title=None) if request.no_title else article,
                top=request.top or Method.top,
                scores=request.scores,
                threshold=request.threshold,
                rules=rules,
            )

        return tag

    def with_tags(self, article: Article) -> Article:
        """Returns the article as a generator reads it. No option of a request changes its tags."""
        assert self.tagger
        if article.keyphrases:
            return article
        found = self.tagger.predict(article, top=GIVEN_TAGS, rules=self._rules)
        return replace(article, keyphrases=found.keyphrases)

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

    def warm_up(self, cancelled: threading.Event | None = None) -> None:
        """Runs each kind of search once. A run takes minutes for that, and can answer meanwhile."""
        for predictor in set(self._writers.values()):
            predictor.warm_up(cancelled=cancelled)
        for changes in _PAGE_TITLES if "title" in self._writers else ():
            self._writers["title"].warm_up({"title": changes}, cancelled=cancelled)
        self.is_warm = True

    def _load(self) -> None:
        """Loads all that a first request would wait for, so that any damage shows now."""
        detect_language("warm")
        for code, training in self.tagger.by_language.items() if self.tagger else ():
            assert self.tagger
            text = ", ".join(training.tags.spellings[:20]).title()
            self.tagger.predict(Article("", code, text), rules=self._rules)
        for predictor in set(self._writers.values()):
            predictor.load()


def combined(parts: Sequence[Article]) -> dict[str, Any]:
    """Returns the record of one article's predictions from several models."""
    record: dict[str, Any] = {}
    for key, value in (item for part in parts for item in to_record(part).items()):
        if key == "notes":
            value = list(dict.fromkeys([*record.get(key, ()), *value]))
        record[key] = record.get(key, {}) | value if isinstance(value, dict) else value
    return record
