"""The `Vocabulary` interface, its marker tokens, and the byte vocabulary."""

import abc
import copy
import hashlib
import itertools
import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from tokenizers import Tokenizer, decoders, models

SUMMARY, TITLE, KEYPHRASES, ARTICLE, SEPARATOR = MARKERS = (
    "[SUMMARY]",
    "[TITLE]",
    "[KEYPHRASES]",
    "[ARTICLE]",
    "<sep>",
)
TARGET_MARKERS = {"summary": SUMMARY, "title": TITLE, "keyphrases": KEYPHRASES}
MOST_OWN_FIELDS = 16  # Each has a marker after those, and a place in a batch's arrays.
UNKNOWN = "⁇"  # What the unknown token decodes to.
RARE_SCORE = -14.0  # In a Unigram model: about that of the rarest pieces.
UNMATCHED_SCORE = -1000.0  # Any other way to write the piece's text wins.
_Ids = TypeVar("_Ids", Sequence[int], np.ndarray)


def marker_of(field: str) -> str:
    return f"[{field.upper()}]"


def is_list_field(field: str, own_fields: Mapping[str, str]) -> bool:
    """Whether `<sep>` parts the field into phrases."""
    return field == "keyphrases" or own_fields.get(field) == "phrases"


class Vocabulary(abc.ABC):
    """A pretrained tokeniser plus the markers, which take the ids after the tokeniser's own.

    The tokeniser does not know the markers, so no text can be encoded as one.
    `type(v)(v.data, **v.options)` rebuilds one, without `own_fields`; run folders store it so.
    """

    kind: ClassVar[str]
    file_name: ClassVar[str]
    data: bytes
    options: Mapping[str, Any] = {}
    own_fields: Mapping[str, str] = {}  # The kind of each, in the order of their markers.

    pad_id: int = 0
    start_id: int = 0
    end_id: int = 1
    unknown_id: int = 2
    first_marker_id: int
    control_ids: frozenset[int]  # Padding, sentinels and the like: never part of a text.
    has_trained_markers = False  # True for the vocabulary of a model that ringkas exported.
    is_word_piece = False  # Then the unknown token stands for a whole word.
    continues_source = False  # In a decoder-only model, no start token parts source and target.

    @abc.abstractmethod
    def as_tokenizer(self) -> Tokenizer:
        """Returns a new `tokenizers` tokeniser that gives the same ids, without the markers."""

    @abc.abstractmethod
    def _encode(self, text: str) -> list[int]: ...

    @abc.abstractmethod
    def _decode(self, ids: list[int]) -> str: ...

    def subset(self, ids: Sequence[int]) -> "Vocabulary":
        """Returns a vocabulary of only these pieces, which are in order, numbered anew from 0."""
        raise NotImplementedError

    def with_characters(self, new: Sequence[str], kept: Set[str]) -> "Vocabulary":
        """Returns it with a piece for each of `new`, and a normaliser that leaves `kept` alone."""
        raise NotImplementedError

    def with_fields(self, own_fields: Mapping[str, str]) -> Self:
        """Returns it with a marker for each of these fields of one's own, and for no others."""
        other = copy.copy(self)
        other.own_fields = dict(own_fields)
        for cached in ("markers", "target_marker_ids", "description"):
            vars(other).pop(cached, None)
        return other

    def is_list(self, field: str) -> bool:
        return is_list_field(field, self.own_fields)

    def piece_id(self, piece: str) -> int | None:
        """Returns the id of the piece with this name, if there is one."""
        return None

    def _spell(self, control_id: int) -> list[int]:
        """Returns ordinary tokens that spell a control token's name, such as `<extra_id_0>`."""
        return [self.unknown_id]

    @property
    def any_language(self) -> str:
        """A language that `opening` takes, for uses in which it does not matter which."""
        return next(iter(self.options.get("languages") or ["en"]))

    def opening(self, language: str) -> list[int]:
        """Returns the ids that start every source and target, such as mBART's language id."""
        return []

    def prompt_frame(self, language: str) -> tuple[list[int], list[int]]:
        """Returns the ids before and after a prompt, for weights that know no markers."""
        return self.opening(language), [self.end_id]

    def decoder_start(self, source: _Ids) -> tuple[_Ids, int]:
        """Returns the part of a source to prefill, and the token that the decoder reads first."""
        return (source[:-1], source[-1]) if self.continues_source else (source, self.start_id)

    def target_prefix(self, field: str, language: str) -> list[int]:
        """Returns the ids forced after the decoder's start token: the opening and the marker."""
        # BERT's opening, [CLS], is also its start token, and is not repeated.
        opening = (token for token in self.opening(language) if token != self.start_id)
        return [*opening, self.target_marker_ids[field]]

    def banned(self, field: str, rows: int) -> np.ndarray:
        """Returns a mask over `rows` logits, true for the tokens that `field` may not contain.

        Text tokens and the end token are allowed, and `<sep>` in a list.
        """
        banned = np.arange(rows) >= self.first_marker_id
        banned |= np.isin(np.arange(rows), [self.unknown_id, *self.control_ids])
        banned[self.end_id] = False
        if self.is_list(field):
            banned[self.marker_id(SEPARATOR)] = False
        return banned

    @cached_property
    def markers(self) -> tuple[str, ...]:
        return *MARKERS, *map(marker_of, self.own_fields)

    @property
    def size(self) -> int:
        return self.first_marker_id + len(self.markers)

    @property
    def mask_id(self) -> int:
        """A masked model's mask token. Random weights can learn any that no text has."""
        named = (self.piece_id("<mask>"), self.piece_id("[MASK]"), self.unknown_id)
        return next(token for token in named if token is not None)

    @cached_property
    def sentinel_ids(self) -> Sequence[int]:
        """T5's `<extra_id_0>` to `<extra_id_99>`, or nothing in a vocabulary that lacks them."""
        named = self.piece_id("<extra_id_0>") or self.piece_id("▁<extra_id_0>")
        first = named or self.first_marker_id - 1
        ids = range(first, first - 100, -1)
        return ids if self.control_ids.issuperset(ids) else ()

    def marker_id(self, marker: str) -> int:
        return self.first_marker_id + self.markers.index(marker)

    @cached_property
    def target_marker_ids(self) -> dict[str, int]:
        return {x: self.marker_id(marker_of(x)) for x in (*TARGET_MARKERS, *self.own_fields)}

    def encode(self, text: str) -> list[int]:
        """Returns the text's ids. They hold no marker or control token, whatever the text says."""
        ids = self._encode(text)
        if self.control_ids.isdisjoint(ids):
            return ids
        return [j for i in ids for j in (self._spell(i) if i in self.control_ids else [i])]

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of `ids`, with markers by name and without control tokens."""
        kept = (int(i) for i in ids if i < self.size and i not in self.control_ids)
        parts: list[str] = []
        for is_marker, run in itertools.groupby(kept, lambda i: i >= self.first_marker_id):
            if is_marker:
                parts += (self.markers[i - self.first_marker_id] for i in run)
            else:
                parts.append(self._decode(list(run)).strip())
        return " ".join(filter(None, parts))

    def round_trips(self, text: str) -> bool:
        """Whether the text comes back from its ids as it is, apart from NFC and white space."""
        ids = self.encode(text)
        return self.unknown_id not in ids and _canonical(self.decode(ids)) == _canonical(text)

    def reading(self, character: str) -> str:
        """Returns what the model reads for a character in a word: `,` for `，`, or `UNKNOWN`."""
        inner = self.decode(self.encode(f"a{character}a")).removeprefix("a").removesuffix("a")
        return inner.strip() or inner[:1]

    def loses(self, character: str) -> bool:
        """Whether a character does not come back from its ids, alone or in a word."""
        if character.isspace():
            return not self.reading(character).isspace()
        return not self.round_trips(character) or self.reading(character) in ("", " ")

    def token_texts(self) -> list[str]:
        """Returns what each token adds after a word, with its space if it starts another."""
        word = self.encode("a")
        start, tokens = len(self._decode(word)), range(self.first_marker_id)
        return ["" if i in self.control_ids else self._decode([*word, i])[start:] for i in tokens]

    def split_targets(self, ids: list[int]) -> list[list[int]]:
        """Splits a packed decoder sequence into its targets. One that was cut has no end token."""
        markers = self.target_marker_ids.values()
        places = [index for index, token in enumerate(ids) if token in markers]
        # Each target has as many opening tokens before its marker as the first.
        stops = [place - places[0] for place in places[1:]]
        if not places:
            stops = [index + 1 for index, token in enumerate(ids[:-1]) if token == self.end_id]
        return [ids[start:stop] for start, stop in itertools.pairwise([0, *stops, len(ids)])]

    def field_of(self, prefix: Sequence[int]) -> str | None:
        """Returns the field whose marker is in a target's prefix."""
        return next((name for name, i in self.target_marker_ids.items() if i in prefix), None)

    def forced_prefix(self, target: list[int]) -> list[int]:
        """Returns a target's ids up to and including its marker, which carry no loss."""
        markers = self.target_marker_ids.values()
        return next((target[: i + 1] for i, token in enumerate(target) if token in markers), [])

    @cached_property
    def description(self) -> dict[str, Any]:
        """What `run.json` records of the vocabulary. It is equal for equal vocabularies."""
        described = {
            "kind": self.kind,
            "options": dict(self.options),
            "digest": self.digest(self.data),
        }
        return described | {"markers": list(self.markers)} if self.own_fields else described

    @staticmethod
    def digest(data: bytes) -> str:
        return hashlib.sha256(data).hexdigest()[:16]


def _canonical(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).split()


class ByteVocabulary(Vocabulary):
    """UTF-8 bytes: covers every script, and needs no download."""

    kind = "bytes"
    file_name = ""
    _OFFSET = 3
    first_marker_id = _OFFSET + 256
    control_ids = frozenset({0, 1})

    def __init__(self, data: bytes = b"") -> None:
        self.data = data

    def as_tokenizer(self) -> Tokenizer:
        names = ["<pad>", "</s>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
        ids = {name: i for i, name in enumerate(names)}
        tokenizer = Tokenizer(models.BPE(ids, [], byte_fallback=True))
        tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        tokenizer.add_special_tokens(names[: self._OFFSET])
        return tokenizer

    def token_texts(self) -> list[str]:
        """A character's first byte stands for all of it, as a character of the same block."""
        firsts = (bytes([byte, 0xB0, 0xB0, 0xB0]).decode(errors="ignore") for byte in range(256))
        return [""] * self._OFFSET + [
            text[:1] or ("\ufffd" if byte >= 0xC0 else "") for byte, text in enumerate(firsts)
        ]

    def _encode(self, text: str) -> list[int]:
        return [byte + self._OFFSET for byte in text.encode()]

    def _decode(self, ids: list[int]) -> str:
        # A model may stop in the middle of a character.
        return bytes(i - self._OFFSET for i in ids if i >= self._OFFSET).decode(errors="ignore")
