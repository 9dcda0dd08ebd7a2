"""The structured format: the one way from an article to token ids, and from ids to a field.

    source: [TITLE] title [KEYPHRASES] one <sep> two [ARTICLE] body
    target: [SUMMARY] text   |   [TITLE] text   |   [KEYPHRASES] one <sep> two

Each field is tokenised alone and the markers' ids are spliced in, so no text can forge one.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ringkas.corpus import Article
from ringkas.text import normal_form
from ringkas.vocabulary.base import ARTICLE, SEPARATOR, UNKNOWN, Vocabulary, marker_of

SHORTEST_LENGTH = 8  # Room for a family's opening token, the markers, the end token and some text.


class Encoded(NamedTuple):
    ids: list[int]
    truncated: bool


def has_field(article: Article, field: str) -> bool:
    return bool("".join(article.get(field) or "").strip())


def encode_source(
    article: Article,
    given: Sequence[str],
    vocabulary: Vocabulary,
    length: int,
    task_marker: Sequence[int] = (),
) -> Encoded:
    """Encodes any `task_marker`, the `given` fields and the body in at most `length` tokens.

    The body is truncated first, and the fields only as far as it takes to leave it half the room.
    """
    opening = [*vocabulary.opening(article.language), *task_marker]
    room = length - len(opening) - len(given) - 2
    body = vocabulary.encode(article.article.strip())
    context = [encode_field(article.get(field), vocabulary) for field in given]
    truncated = len(body) + sum(map(len, context)) > room
    context_room = room - min(len(body), (room + 1) // 2)
    ids = list(opening)
    for index, (field, tokens) in enumerate(zip(given, context, strict=True)):
        # An overlong title leaves the keyphrases their share.
        later = min(sum(map(len, context[index + 1 :])), context_room // 2)
        kept = _cut(tokens, context_room - later, vocabulary)
        ids += [vocabulary.target_marker_ids[field], *kept]
        context_room, room = context_room - len(kept), room - len(kept)
    ids += [vocabulary.marker_id(ARTICLE), *body[:room], vocabulary.end_id]
    return Encoded(ids, truncated)


def encode_target(article: Article, field: str, vocabulary: Vocabulary, length: int) -> Encoded:
    prefix = vocabulary.target_prefix(field, article.language)
    return ended([*prefix, *encode_field(article.get(field), vocabulary)], vocabulary, length)


def ended(ids: Sequence[int], vocabulary: Vocabulary, length: int) -> Encoded:
    """Adds the end token if the target fits. One that is cut must not teach a model to end."""
    return Encoded([*ids, vocabulary.end_id][:length], len(ids) >= length)


def decode_text(ids: Sequence[int], vocabulary: Vocabulary) -> str:
    """Decodes up to the end token, as one line."""
    written = itertools.takewhile(lambda token: token != vocabulary.end_id, ids)
    return " ".join(vocabulary.decode(written).split())


def distinct(phrases: Iterable[str]) -> tuple[str, ...]:
    """Returns the first spelling of each phrase, without blank ones."""
    firsts: dict[str, str] = {}
    for phrase in filter(None, map(str.strip, phrases)):
        firsts.setdefault(normal_form(phrase), phrase)
    return tuple(firsts.values())


def show_field(value: str | Sequence[str] | None) -> str:
    return value if isinstance(value, str) else f" {SEPARATOR} ".join(value or ())


def parse_shown(text: str, field: str, vocabulary: Vocabulary) -> str | tuple[str, ...]:
    """Parses a field that another tool, such as T5X, has already decoded to text.

    SeqIO's SentencePiece vocabulary does not know the markers, and decodes each as unknown.
    """
    text = text.strip().removeprefix(marker_of(field)).removeprefix(UNKNOWN).strip()
    if not vocabulary.is_list(field):
        return text
    return tuple(filter(None, map(str.strip, text.replace(UNKNOWN, SEPARATOR).split(SEPARATOR))))


def encode_field(value: str | Sequence[str] | None, vocabulary: Vocabulary) -> list[int]:
    if isinstance(value, str):
        return vocabulary.encode(value.strip())
    phrases = filter(None, (vocabulary.encode(each.strip()) for each in value or ()))
    separator = vocabulary.marker_id(SEPARATOR)
    return [token for phrase in phrases for token in (separator, *phrase)][1:]


def _cut(tokens: list[int], room: int, vocabulary: Vocabulary) -> list[int]:
    """Truncates to `room` tokens; a list of keyphrases between two phrases, if it can."""
    if len(tokens) <= room:
        return tokens
    separator = vocabulary.marker_id(SEPARATOR)
    return tokens[: max((i for i in range(room + 1) if tokens[i] == separator), default=room)]
