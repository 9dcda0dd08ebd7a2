"""What each token adds to a text, by which every engine keeps a limit. It needs no JAX."""

import math
from typing import Any, NamedTuple

import numpy as np
import regex

from ringkas.spec.decoding import LIST_SEPARATOR, UNSPACED
from ringkas.vocabulary.base import SEPARATOR, Vocabulary

# A word is whole if the likeliest next token starts another, or if the end is this likely.
LIKELY_END = math.log(0.1)
_IN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}\p{Cf}\ufffd'’-]|$")
_FULL_STOPS = frozenset(".!?。！？।۔؟")


class TokenTable(NamedTuple):
    """What each token adds to a text."""

    sizes: Any  # [vocab, 2]: characters and words
    after_space: Any  # [vocab]: it starts with a space, which is dropped at the start of a text
    in_word: Any  # [vocab]: it continues the word before it
    full_stops: Any  # The tokens that end a sentence.


def token_table(vocabulary: Vocabulary, rows: int) -> TokenTable:
    texts = vocabulary.token_texts()
    texts += [""] * (max(rows, vocabulary.size) - len(texts))
    texts[vocabulary.marker_id(SEPARATOR)] = LIST_SEPARATOR
    texts = texts[:rows]
    sizes = [(len(x), sum(map(str.isspace, x)) + len(UNSPACED.findall(x))) for x in texts]
    in_word = np.array([bool(_IN_WORD.match(x)) and not UNSPACED.match(x) for x in texts])
    in_word[vocabulary.end_id] = False
    stops = [token for token, text in enumerate(texts) if text.strip() in _FULL_STOPS]
    return TokenTable(
        sizes=np.array(sizes, np.int32),
        after_space=np.array([text[:1].isspace() for text in texts]),
        in_word=in_word,
        full_stops=np.array(stops or [vocabulary.pad_id], np.int32),
    )
