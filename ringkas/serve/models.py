"""The models that a server holds, and the calls that a request makes of them."""

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ringkas.checkpoints.weights import is_export, is_ours
from ringkas.corpus import TARGET_FIELDS, Article, to_record
from ringkas.errors import UserError
from ringkas.eval.predictor import Predictor
from ringkas.extract.tagger import TagRules, load_tagger
from ringkas.extract.tagger.model import Tagger
from ringkas.extract.tagger.storage import is_tagger
from ringkas.serve.schema import FieldName, GeneratorOptions, PredictRequest, TaggerOptions
from ringkas.text import detect_language

_logger = logging.getLogger(__name__)
_PAGE_ALTERNATIVES = 4  # As `page.html` asks for.


@dataclass(frozen=True, eq=False)
class Tag:
    """A call of the tagger."""

    tagger: Tagger
    rules: Callable[[], TagRules]  # Made on the tagger's thread, as long lists take time.
    no_title: bool
    options: Mapping[str, Any]

    def __call__(self, articles: Sequence[Article]) -> list[Article]:
        rules = self.rules()
        shown = (replace(each, title=None) if self.no_title else each for each in articles)
        return [self.tagger.predict(each, rules=rules, **self.options) for each in shown]


@dataclass(frozen=True)
class Generate:
    """A call of a generator."""

    predictor: Predictor
    options: Mapping[str, Any]

    def __call__(self, articles: Sequence[Article]) -> list[Article]:
        return list(self.predictor.predict(articles, **self.options))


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
            if not is_export(path):
                _logger.info(
                    "Compiling the search of %s, which can take minutes on a CPU. An export with "
                    "--format ctranslate2 starts in seconds.",
                    path,
                )
        self.can_limit_titles = False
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

    def tagging(self, request: PredictRequest) -> Tag | None:
        """Returns the call for the tags that the request wants, or that its generators read."""
        is_read = any(call.predictor.reads_keyphrases for call in self.generating(request))
        is_wanted = "keyphrases" in (request.fields or self.fields)
        if not self.tagger or not (is_wanted or is_read):
            return None
        own = {"tags": request.tags, "merge": request.merge}
        lists: dict[str, Any] = self._lists | {name: x for name, x in own.items() if x is not None}
        if request.block:
            lists["block"] = [*lists.get("block", ()), *request.block]
        options = {"top": request.top, "scores": request.scores, "threshold": request.threshold}

        def rules() -> TagRules:
            return self._rules if lists == self._lists else TagRules(**lists)

        return Tag(self.tagger, rules, request.no_title, options if is_wanted else {})

    def generating(self, request: PredictRequest) -> list[Generate]:
        by_predictor: dict[Predictor, list[FieldName]] = {}
        wanted: Sequence[Any] = request.fields or self.generated
        for field in dict.fromkeys(field for field in wanted if field in self._writers):
            by_predictor.setdefault(self._writers[field], []).append(field)
        details = {name: getattr(request, name) for name in ("scores", "check", "grounded")}
        return [
            Generate(
                each, {"fields": own, "decoding": {f: request.decoding(f) for f in own}, **details}
            )
            for each, own in by_predictor.items()
        ]

    def _warm_up(self) -> None:
        """Loads all that a first request would wait for."""
        detect_language("warm")
        for code, training in self.tagger.by_language.items() if self.tagger else ():
            assert self.tagger
            text = ", ".join(training.tags.spellings[:20]).title()
            self.tagger.predict(Article("", code, text), rules=self._rules)
        for predictor in set(self._writers.values()):
            predictor.warm_up()
            if predictor is self._writers.get("title"):
                with contextlib.suppress(UserError):  # An export has no limits, and compiles none.
                    predictor.warm_up(
                        {"title": {"alternatives": _PAGE_ALTERNATIVES, "max_chars": 70}}
                    )
                    self.can_limit_titles = True


def combined(parts: Sequence[Article]) -> dict[str, Any]:
    """Returns the record of one article's predictions from several models."""
    record: dict[str, Any] = {}
    for key, value in (item for part in parts for item in to_record(part).items()):
        if key == "notes":
            value = list(dict.fromkeys([*record.get(key, ()), *value]))
        record[key] = record.get(key, {}) | value if isinstance(value, dict) else value
    return record
