"""Makes BERT's WordPiece vocabulary lossless.

WordPiece forgets the spaces around signs, and often case and accents. Here its pieces become those
of a Unigram model, which marks spaces, and each gets a variant for every spelling that a corpus has
of it: `▁Jakarta` beside `▁jakarta`, and `,` beside `▁,`. So words are split much as before.
"""

import itertools
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Set

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from ringkas.vocabulary.base import UNMATCHED_SCORE, Vocabulary
from ringkas.vocabulary.tokenizers_vocabulary import TokenizersVocabulary

_SPACE = "▁"
_PIECE_SCORE = -10.0  # Nearly the same for all, so that the fewest pieces win, as in WordPiece.


def lossless(
    vocabulary: Vocabulary, texts: Iterable[Iterable[str]], characters: Set[str]
) -> tuple[Vocabulary, list[list[int]]]:
    """Returns the new vocabulary, and for each new piece the old ones that it stands for."""
    old = vocabulary.as_tokenizer()
    old.encode_special_tokens = True
    special = {i: x.content for i, x in old.get_added_tokens_decoder().items() if x.special}
    pieces = [special.get(i) or _renamed(old, i) for i in range(vocabulary.first_marker_id)]

    words: Counter[str] = Counter()
    for text in itertools.chain.from_iterable(texts):
        words.update(unicodedata.normalize("NFC", text).split())
    counts: Counter[str] = Counter()
    related: dict[str, list[int]] = {}
    for word, count in words.items():
        for spelling, token in _spellings(old, word):
            if token != vocabulary.unknown_id:
                counts[spelling] += count
                related.setdefault(spelling, [token])

    # Any word can fall back on a space and single characters.
    known = {piece[-1] for piece in pieces if len(piece.removeprefix(_SPACE)) == 1}
    capitals = {each.upper() for each in known if len(each.upper()) == 1}
    for character in sorted({_SPACE, *characters, *known, *capitals}):
        if not character.isspace():
            related.setdefault(character, vocabulary.encode(character) or [vocabulary.unknown_id])

    new = sorted(related.keys() - set(pieces))
    scored = [
        (piece, UNMATCHED_SCORE if i in special else _PIECE_SCORE + math.log1p(counts[piece]) / 100)
        for i, piece in enumerate([*pieces, *new])
    ]
    tokenizer = Tokenizer(models.Unigram(scored, vocabulary.unknown_id, False))
    spaces = normalizers.Replace(Regex(r"[\x1c-\x1f]"), " ")  # White space, but only to Python.
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), spaces])
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens(list(special.values()))
    data = tokenizer.to_str().encode()
    return TokenizersVocabulary(data, **vocabulary.options), [related[piece] for piece in new]


def _renamed(old: Tokenizer, token: int) -> str:
    piece = old.id_to_token(token) or f"<gap {token}>"
    return piece[2:] if piece.startswith("##") and piece != "##" else _SPACE + piece


def _spellings(old: Tokenizer, word: str) -> Iterator[tuple[str, int]]:
    """Yields the part of the word that each of its old tokens stands for, and that token."""
    encoding = old.encode(word, add_special_tokens=False)
    # Up to the next token's start, as a stripped accent lies between two tokens.
    cuts = [0, *(start for start, _ in encoding.offsets[1:]), len(word)]
    for token, (start, stop) in zip(encoding.ids, itertools.pairwise(cuts), strict=False):
        if start < stop:
            yield _SPACE * (start == 0) + word[start:stop], token
