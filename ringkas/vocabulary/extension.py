"""Adds the pieces that a vocabulary needs to give a corpus's texts back as they were written."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ringkas.vocabulary import word_pieces
from ringkas.vocabulary.base import UNKNOWN, Vocabulary

# By Unicode category: a sign that every vocabulary has, and that is used in the same places.
_LIKE_SIGNS = {"Sc": "$", "Sm": "=", "Ps": "(", "Pe": ")", "Pi": '"', "Pf": '"', "Pd": "-"}


class Extension(NamedTuple):
    """A vocabulary whose old pieces keep their ids. The new ones follow, and then the markers."""

    vocabulary: Vocabulary
    related: list[list[int]]  # For each new piece, the old ones that its embedding starts from.
    readings: dict[str, str]  # For each new character, what the old vocabulary read in its place.


def extend(
    vocabulary: Vocabulary, texts: Sequence[str], sources: Iterable[str] = (), letters: str = ""
) -> Extension:
    """Returns a vocabulary that loses nothing of `texts` or `letters`.

    A WordPiece vocabulary also reads `sources`, to go on splitting their words as before.
    """
    if all(map(vocabulary.round_trips, [*letters, *texts])):
        return Extension(vocabulary, [], {})
    characters = set(letters)
    for text in texts:
        characters.update(unicodedata.normalize("NFC", text))
    characters -= {"\0", " ", "▁"}  # SentencePiece can hold no piece for these.
    if vocabulary.is_word_piece:
        extended, related = word_pieces.lossless(vocabulary, [texts, sources], characters)
        return Extension(extended, related, {})
    lost = set(filter(vocabulary.loses, characters))
    new = sorted(x for x in lost if vocabulary.piece_id(x) is None and not x.isspace())
    related = [_related_ids(vocabulary, character) for character in new]
    readings = {character: vocabulary.reading(character) for character in new}
    return Extension(vocabulary.with_characters(new, kept=lost), related, readings)


def plain_spelling(character: str) -> str:
    """Returns a letter without its accent, and a ligature's letters: n for ñ, and oe for œ."""
    decomposed = unicodedata.normalize("NFKD", character)
    base = "".join(each for each in decomposed if not unicodedata.combining(each))
    name = unicodedata.name(character, "").partition(" WITH ")[0]
    if base.isascii() or not name.startswith("LATIN"):
        return base
    letters = {"SHARP S": "SS", "ETH": "D", "THORN": "TH", "DOTLESS I": "I", "SCHWA": "E"}
    own = name.replace("LIGATURE", "LETTER").partition(" LETTER ")[2]
    spelt = letters.get(own, own if len(own) <= 2 else base)
    return spelt if character.isupper() else spelt.lower()


def _related_ids(vocabulary: Vocabulary, character: str) -> list[int]:
    """Returns ids whose mean is a start for the character's embedding.

    Two parts are a similar character. One part is the unknown token, which pretraining put in the
    character's place, and which keeps the new piece less likely than the similar one.
    """
    plain = plain_spelling(character)
    sign = _LIKE_SIGNS.get(unicodedata.category(character), "")
    for similar in (vocabulary.reading(character), plain, plain.swapcase(), sign):
        ids = vocabulary.encode(similar)
        if ids and UNKNOWN not in similar and vocabulary.unknown_id not in ids:
            # It stands inside words too, so the piece that does is preferred.
            nearest = vocabulary.piece_id(similar) or vocabulary.piece_id(similar[-1]) or ids[-1]
            return [nearest, nearest, vocabulary.unknown_id]
    return [vocabulary.unknown_id]
