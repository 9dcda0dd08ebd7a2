"""Finds the known tags in a text: whole, by stem, word by word, or abbreviated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from ringkas.extract.document import root
from ringkas.extract.hashing import Floats, Ints, Keys, find_sorted, gather, hash_text, hash_texts
from ringkas.extract.symbols import spans_with_affixes
from ringkas.text import normal_form

_PREFIX_LETTERS = 4


@dataclass(frozen=True)
class Lookup:
    """An inverted index from pieces of tags, such as their words, to the tags."""

    keys: Keys  # Of the pieces. Sorted.
    holders: sparse.csr_array  # [pieces, tags] 1 where the tag holds the piece.
    shares: sparse.csr_array  # [tags, pieces] Each row sums to 1.

    @classmethod
    def of(cls, pieces: Sequence[Sequence[int]]) -> "Lookup":
        sizes = np.array([len(some) for some in pieces], np.int64)
        every = np.array([piece for some in pieces for piece in some], np.uint64)
        keys, column = np.unique(every, return_inverse=True)
        tag = np.repeat(np.arange(len(pieces)), sizes)
        shares = sparse.csr_array((1 / sizes[tag], (tag, column)), (len(pieces), len(keys)))
        return cls(keys, shares.sign().T.tocsr(), shares)

    def coverage(self, keys: Keys) -> Floats:
        """Returns the share of each tag's pieces that is among `keys`. [tags]"""
        given = np.zeros(len(self.keys) + 1)
        given[find_sorted(self.keys, keys)] = 1
        return self.shares @ given[:-1]

    def totals(self, per_tag: Floats, keys: Keys) -> Floats:
        """Returns for each key the sum of `per_tag` over the tags that hold that piece."""
        return gather(self.holders @ per_tag, find_sorted(self.keys, keys))


@dataclass(frozen=True)
class TagIndex:
    spellings: Sequence[str]
    numbers: dict[str, int]  # By normal form.
    form_keys: Keys  # [tags]
    stem_keys: Keys  # [tags]
    lengths: Ints  # [tags], in words.
    by_form: Lookup
    by_stem: Lookup
    by_word: Lookup
    by_first: Lookup
    by_last: Lookup
    by_fragment: Lookup
    by_initials: Lookup
    lemmas: bool  # As for `root`. False if the tagger was saved with plain stems.

    def __len__(self) -> int:
        return len(self.spellings)


def index_tags(spellings: Sequence[str], language: str, lemmas: bool = True) -> TagIndex:
    forms, stems = _words(spellings, language, lemmas)
    form_keys, stem_keys = _keys(forms), _keys(stems)
    word_keys = [[hash_text(stem) for stem in tag] for tag in stems]
    initials = ["".join(form[:1] for form in tag) for tag in forms]
    return TagIndex(
        spellings=spellings,
        numbers={normal_form(tag): number for number, tag in enumerate(spellings)},
        form_keys=form_keys,
        stem_keys=stem_keys,
        lengths=np.array([len(tag) for tag in forms], np.int64),
        by_form=Lookup.of(form_keys[:, None].tolist()),
        by_stem=Lookup.of(stem_keys[:, None].tolist()),
        by_word=Lookup.of(word_keys),
        by_first=Lookup.of([tag[:1] for tag in word_keys]),
        by_last=Lookup.of([tag[-1:] for tag in word_keys]),
        by_fragment=Lookup.of([fragments_of(tag, language)[0].tolist() for tag in forms]),
        by_initials=Lookup.of([[hash_text(tag)] if len(tag) > 1 else [] for tag in initials]),
        lemmas=lemmas,
    )


def tag_keys(spellings: Sequence[str], language: str, lemmas: bool) -> tuple[Keys, Keys]:
    """Returns the keys of the tags' normal forms, and of their stems."""
    forms, stems = _words(spellings, language, lemmas)
    return _keys(forms), _keys(stems)


def _words(
    spellings: Sequence[str], language: str, lemmas: bool
) -> tuple[list[list[str]], list[list[str]]]:
    """Returns each tag's words in normal form, and as stems."""
    words = [[tag[a:b] for a, b in spans_with_affixes(tag, language)] for tag in spellings]
    stems = [[root(word, language, lemmas) for word in tag] for tag in words]
    return [list(map(normal_form, tag)) for tag in words], stems


def _keys(tags: Sequence[Sequence[str]]) -> Keys:
    return hash_texts(["".join(tag) for tag in tags])


def fragments_of(words: Sequence[str], language: str) -> tuple[Keys, Ints]:
    """Returns keys that match related words without a stemmer: prefixes, or single ideographs.

    Also returns the place of each key's word.
    """
    by_word = list(map(_ideographs if language in ("zh", "ja") else _prefix, words))
    places = np.repeat(np.arange(len(words)), np.fromiter(map(len, by_word), np.int64) // 8)
    return np.frombuffer(b"".join(by_word), "<u8"), places


@lru_cache(1 << 17)
def _prefix(word: str) -> bytes:
    return hash_text(normal_form(word)[:_PREFIX_LETTERS]).to_bytes(8, "little")


@lru_cache(1 << 17)
def _ideographs(word: str) -> bytes:
    return b"".join(hash_text(letter).to_bytes(8, "little") for letter in normal_form(word))
