"""Chooses the pieces of a vocabulary that a corpus needs, without making any text unknown."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ringkas.errors import UserError
from ringkas.vocabulary.base import Vocabulary

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def count_pieces(vocabulary: Vocabulary, texts: Iterable[Sequence[int] | np.ndarray]) -> np.ndarray:
    """Returns how often each piece occurs in the encoded texts. Markers are not counted."""
    counts = np.zeros(vocabulary.size, np.int64)
    for ids in texts:
        np.add.at(counts, np.asarray(ids, np.int32), 1)
    return counts[: vocabulary.first_marker_id]


def choose_pieces(vocabulary: Vocabulary, counts: np.ndarray, size: int | None = None) -> list[int]:
    """Returns the ids to keep, in order: `size` of them, or by default all that are needed.

    First come the pieces that any text can fall back on, and then the others by their counts.
    """
    tokenizer = vocabulary.as_tokenizer()
    ids, model = tokenizer.get_vocab(), json.loads(tokenizer.to_str())["model"]
    kept = {*tokenizer.get_added_tokens_decoder(), *vocabulary.control_ids, vocabulary.unknown_id}
    kept.update(map(ids.__getitem__, _fallback_pieces(ids, model)))
    if size is not None and size < len(kept):
        raise UserError(
            f"TRIM_VOCABULARY is {size:,}, but this vocabulary needs {len(kept):,} pieces to spell "
            "every text that it can now. Raise it, or set it to True."
        )
    # Of the unused ones, those with low ids are the commonest in the model's own training text.
    wanted = sorted(ids, key=lambda piece: (-counts[ids[piece]], ids[piece]))
    for piece in wanted if size else wanted[: np.count_nonzero(counts)]:
        # BPE reaches a piece only by merging its parts.
        parts = _substrings(piece) if model["type"] == "BPE" else [piece]
        new = {ids[part] for part in parts if part in ids} - kept
        if not size or len(kept) + len(new) <= size:
            kept |= new
    return sorted(kept)


def _fallback_pieces(ids: dict[str, int], model: dict[str, Any]) -> Iterator[str]:
    """Yields the bytes, or else the characters and any piece that they cannot spell."""
    if model.get("byte_fallback"):
        return (x for x in ids if _BYTE.fullmatch(x) or (len(x) == 1 and (x.isascii() or x == "▁")))
    inner = model.get("continuing_subword_prefix") or ""  # WordPiece's ##.

    def is_needed(piece: str) -> bool:
        letters = piece.removeprefix(inner) or piece
        first = piece[: len(piece) - len(letters) + 1]
        return (
            len(letters) == 1 or first not in ids or any(inner + x not in ids for x in letters[1:])
        )

    return filter(is_needed, ids)


def _substrings(piece: str) -> set[str]:
    return {piece[start:stop] for stop in range(len(piece) + 1) for start in range(stop)}
