"""`Article`, the record type of both references and predictions."""

from collections.abc import Mapping
from dataclasses import dataclass

TARGET_FIELDS = ("summary", "title", "keyphrases")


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


@dataclass(frozen=True)
class Alternative:
    """One of the texts, or lists of keyphrases, that a generator wrote for a field."""

    text: str | tuple[str, ...]
    score: float | None  # None if the article cannot be read, or if nothing fits a limit.
    unsupported: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Prediction(Article):
    """A prediction with the details that were asked for. The others are None."""

    keyphrase_scores: tuple[float, ...] | None = None  # Each one's chance of being right.
    new_keyphrases: tuple[str, ...] | None = None  # Those that no training article has.
    # These three are by field.
    scores: Mapping[str, float | None] | None = None
    alternatives: Mapping[str, tuple[Alternative, ...]] | None = None
    unsupported: Mapping[str, tuple[str, ...]] | None = None
    notes: tuple[str, ...] | None = None  # On what could not be read or written.
