"""`Article`, the record type of both references and predictions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

TEXT, PHRASES = KINDS = "text", "phrases"
OUR_FIELDS = {"summary": TEXT, "title": TEXT, "keyphrases": PHRASES}
TARGET_FIELDS = tuple(OUR_FIELDS)
REFERENCES = "_references"  # After a text field's name, it names the field's further references.

Fields = Mapping[str, str]  # Each field's kind, by its name.


@dataclass(frozen=True)
class Image:
    file: str
    caption: str = ""


@dataclass(frozen=True)
class Article:
    """A text with its summary, title and ranked keyphrases.

    `None` means that the record has no such field. That differs from an empty value: a model that
    wrote no keyphrase predicted `()`, and scores 0 for it.
    """

    id: str
    language: str
    article: str = ""
    title: str | None = None
    summary: str | None = None
    keyphrases: tuple[str, ...] | None = None
    url: str | None = None
    date: str | None = None
    images: tuple[Image, ...] = ()
    english_url: str | None = None
    # Fields of one's own, and further references such as `summary_references`.
    extra: Mapping[str, str | tuple[str, ...] | None] = field(
        default_factory=dict, kw_only=True, hash=False
    )

    def get(self, name: str) -> Any:
        """Returns a field's value, be it ours or an extra one."""
        return getattr(self, name) if name in self.__dataclass_fields__ else self.extra.get(name)

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """Returns a copy with these values of fields, be they ours or extra ones."""
        ours = {name: x for name, x in values.items() if name in self.__dataclass_fields__}
        extra = {name: x for name, x in values.items() if name not in ours}
        return replace(self, **ours, extra={**self.extra, **extra})


def fields_of(articles: Iterable[Article]) -> dict[str, str]:
    """Returns the kind of each field to write or score that any of the articles has, ours first."""
    found = {}
    for article in articles:
        for name in (*OUR_FIELDS, *article.extra):
            if (value := article.get(name)) is not None and not name.endswith(REFERENCES):
                found[name] = TEXT if isinstance(value, str) else PHRASES
    return {name: kind for name, kind in OUR_FIELDS.items() if name in found} | found


@dataclass(frozen=True)
class Alternative:
    """One of the texts, or lists of keyphrases, that a generator wrote for a field."""

    text: str | tuple[str, ...]
    score: float | None  # None if the article cannot be read, or if nothing fits a limit.
    unsupported: tuple[str, ...] | None = None
    phrase_scores: tuple[float, ...] | None = None  # Of a list that is ranked from all the beams.


@dataclass(frozen=True)
class Prediction(Article):
    """A prediction with the details that were asked for. The others are None."""

    keyphrase_scores: tuple[float, ...] | None = None  # From 0 to 1. A tagger's are chances.
    new_keyphrases: tuple[str, ...] | None = None  # Those that no training article has.
    # These three are by field.
    scores: Mapping[str, float | None] | None = None
    alternatives: Mapping[str, tuple[Alternative, ...]] | None = None
    unsupported: Mapping[str, tuple[str, ...]] | None = None
    notes: tuple[str, ...] | None = None  # On what could not be read or written.
