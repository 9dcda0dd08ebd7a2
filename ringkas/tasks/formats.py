"""The ways to tell a model which field to write: by a marker, or by a prompt."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.spec.model import ARTICLE_SLOT
from ringkas.tasks import structured
from ringkas.tasks.structured import Encoded
from ringkas.vocabulary.base import ARTICLE, SEPARATOR, Vocabulary, marker_of

_LABELS = {"keyphrases": "keywords"}
_LIST_MARKS = re.compile(r"[;；，、،]|,(?!\d)|(?<!\d),")
_BULLET = re.compile(r"^([-*•]|\d{1,2}[.)]) ")


@dataclass(frozen=True)
class Format:
    """The structured format. A field's marker opens the target, and if asked the source too."""

    marker_in_source: bool = False

    @property
    def shares_source(self) -> bool:
        """Whether all the fields are written from one source, and so from one encoder pass."""
        return not self.marker_in_source

    def source(
        self, article: Article, given: Sequence[str], field: str, vocabulary: Vocabulary, size: int
    ) -> Encoded:
        marker = [vocabulary.target_marker_ids[field]] if self.marker_in_source else []
        return structured.encode_source(article, given, vocabulary, size, marker)

    def show_source(self, article: Article, given: Sequence[str], field: str) -> str:
        parts = [marker_of(field)] if self.marker_in_source else []
        for name in given:
            parts += [marker_of(name), structured.show_field(article.get(name))]
        return " ".join([*parts, ARTICLE, article.article])

    def prefix(self, field: str, language: str, vocabulary: Vocabulary) -> list[int]:
        """Returns the tokens that are forced at the start of a target."""
        return vocabulary.target_prefix(field, language)

    def target(self, article: Article, field: str, vocabulary: Vocabulary, size: int) -> Encoded:
        return structured.encode_target(article, field, vocabulary, size)

    def decode(
        self, ids: Sequence[int], field: str, vocabulary: Vocabulary
    ) -> str | tuple[str, ...]:
        if vocabulary.is_list(field):
            return structured.distinct(self.phrases(ids, vocabulary))
        return structured.decode_text(ids, vocabulary)

    def answer(self, ids: list[int], field: str, vocabulary: Vocabulary) -> list[int]:
        """Returns the tokens that belong to the field, with the end token if it is whole."""
        return ids

    def phrases(self, ids: Sequence[int], vocabulary: Vocabulary) -> list[str]:
        """Returns what stands between a list's separators, with any repeated and blank ones."""
        phrases: list[list[int]] = [[]]
        for token in ids:
            if token == vocabulary.end_id:
                break
            if token == vocabulary.marker_id(SEPARATOR):  # Its id, which no text can forge.
                phrases.append([])
            else:
                phrases[-1].append(token)
        return [structured.decode_text(phrase, vocabulary) for phrase in phrases]

    def check_room(self, vocabulary: Vocabulary, size: int) -> None:
        """Refuses a source length that leaves the article too little room. Markers always fit."""


@dataclass(frozen=True)
class PromptFormat(Format):
    """Plain text, for weights that never learned the markers. Commas separate keyphrases."""

    prompts: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def shares_source(self) -> bool:
        return False

    def source(
        self, article: Article, given: Sequence[str], field: str, vocabulary: Vocabulary, size: int
    ) -> Encoded:
        """Truncates the article, and keeps the whole prompt."""
        opening, closing = vocabulary.prompt_frame(article.language)
        if not structured.has_field(article, "article"):
            return Encoded([*opening, *closing], False)
        before, _, after = self.prompts[field].partition(ARTICLE_SLOT)
        head = vocabulary.encode(before + _plain_text(article, given))
        tail = vocabulary.encode(after)
        room = size - len(opening) - len(tail) - len(closing)
        return Encoded([*opening, *head[:room], *tail, *closing], len(head) > room)

    def show_source(self, article: Article, given: Sequence[str], field: str) -> str:
        return self.prompts[field].replace(ARTICLE_SLOT, _plain_text(article, given), 1)

    def prefix(self, field: str, language: str, vocabulary: Vocabulary) -> list[int]:
        return vocabulary.target_prefix(field, language)[:-1]

    def target(self, article: Article, field: str, vocabulary: Vocabulary, size: int) -> Encoded:
        ids = self.prefix(field, article.language, vocabulary)
        ids += vocabulary.encode(_plain_field(article, field))
        return structured.ended(ids, vocabulary, size)

    def answer(self, ids: list[int], field: str, vocabulary: Vocabulary) -> list[int]:
        """A title is one line. A chat model may introduce it, and go on to write an article."""
        if field != "title":
            return ids
        start, word = 0, vocabulary.encode("a")  # Alone, a line break would be stripped.
        for index, token in enumerate(ids):
            if "\n" in vocabulary.decode([*word, token, *word]):
                line = vocabulary.decode(ids[start : index + 1])
                if line and not line.rstrip("*").endswith(":"):
                    return [*ids[start : index + 1], vocabulary.end_id]
                start = index + 1
        return ids[start:]

    def phrases(self, ids: Sequence[int], vocabulary: Vocabulary) -> list[str]:
        """A chat model may give each a line, after an introduction that ends with a colon."""
        written = itertools.takewhile(lambda token: token != vocabulary.end_id, ids)
        lines = (" ".join(line.split()) for line in vocabulary.decode(written).splitlines())
        listed = (_BULLET.sub("", line) for line in lines if not line.endswith(":"))
        return [phrase for line in listed for phrase in _LIST_MARKS.split(line)]

    def check_room(self, vocabulary: Vocabulary, size: int) -> None:
        frame = sum(map(len, vocabulary.prompt_frame(vocabulary.any_language)))
        for field, prompt in self.prompts.items():
            count = frame + len(vocabulary.encode(prompt.replace(ARTICLE_SLOT, "")))
            if 2 * count > size:
                raise UserError(
                    f"The prompt for the {field} takes {count} of the source's {size} tokens, and "
                    "may take half. Shorten it in PROMPTS, or raise TASK_FEATURE_LENGTHS."
                )


def choose_format(marker_in_source: bool, prompts: Mapping[str, str]) -> Format:
    return PromptFormat(prompts=prompts) if prompts else Format(marker_in_source)


def _plain_field(article: Article, field: str) -> str:
    value = article.get(field) or ""
    return (value if isinstance(value, str) else ", ".join(value)).strip()


def _plain_text(article: Article, given: Sequence[str]) -> str:
    lines = []
    for field in (field for field in given if structured.has_field(article, field)):
        label = _LABELS.get(field, field).replace("_", " ").capitalize()
        lines.append(f"{label}: {_plain_field(article, field)}")
    return "\n".join([*lines, article.article.strip()])
