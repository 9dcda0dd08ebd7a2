"""Recognises an article that a tagger already has, also after its text was lightly edited.

Saved taggers hold these hashes, so they must never change.
"""

import hashlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import regex

from ringkas.corpus import Article, link_key
from ringkas.corpus.minhash import min_hashes

_SKETCH_HASHES = 32
_SKETCHED_CHARACTERS = 5000
_SAME_TEXT = 0.6  # Jaccard similarity. An id alone proves nothing, as it may be a row's number.
_MOST_NAMESAKES = 20
_TOKEN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}\p{N}]+")
# 0 stands for a hash that is not known.
IDENTITY = np.dtype(
    [("fingerprints", "<u8"), ("ids", "<u8"), ("urls", "<u8"), ("sketches", "<u2", _SKETCH_HASHES)]
)


def fingerprint(article: Article) -> int:
    """Hashes the text. Duplicates then share a fold, and cannot leak each other's tags."""
    return _hash(f"{article.title}{article.article}")


def identity_of(article: Article) -> np.ndarray:
    """Returns one `IDENTITY`."""
    words = _TOKEN.findall(article.article[:_SKETCHED_CHARACTERS].casefold())
    sketch = np.frombuffer(min_hashes(words), np.uint16)[:_SKETCH_HASHES]
    url = _hash(link_key(article.url)) if article.url else 0
    return np.array((fingerprint(article), _hash(article.id), url, sketch * bool(words)), IDENTITY)


class Place(NamedTuple):
    """Where an article is in a tagger."""

    language: str
    row: int


class KnownArticles:
    """Finds the places of articles by their text, or by their id or URL and a similar text."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, int], list[Place]] = defaultdict(list)
        self._sketches: dict[Place, np.ndarray] = {}

    def add(self, identity: np.ndarray, place: Place) -> None:
        self._sketches[place] = identity["sketches"]
        for kind in ("fingerprints", "ids", "urls"):
            if key := int(identity[kind]):
                self._places[kind, key].append(place)

    def find(self, identity: np.ndarray, verbatim: int) -> list[Place]:
        """`verbatim` is the fingerprint with any tag list, with which it may have been learnt."""
        same_text = self._with("fingerprints", int(identity["fingerprints"]))
        same_text = same_text or self._with("fingerprints", verbatim)
        if len(same_text) == 1:
            return same_text
        named = [*self._named("ids", identity), *self._named("urls", identity)]
        if same_text:  # Of several copies, the one that is meant.
            return [place for place in same_text if place in named] or same_text
        sketch = identity["sketches"]
        similar = (x for x in named if np.mean(self._sketches[x] == sketch) >= _SAME_TEXT)
        return list(dict.fromkeys(similar)) if sketch.any() else []

    def _named(self, kind: str, identity: np.ndarray) -> list[Place]:
        """Returns only the latest, as all of a site's articles may have its own URL."""
        return self._with(kind, int(identity[kind]))[-_MOST_NAMESAKES:]

    def _with(self, kind: str, key: int) -> list[Place]:
        return self._places.get((kind, key), [])


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8])
