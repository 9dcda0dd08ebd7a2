"""Takes rules out of a tokeniser's normaliser, so that it leaves some characters as they are."""

import base64
from collections.abc import Set
from typing import Any

import sentencepiece

# These steps of a `tokenizer.json` change letters, and have no rules to take out.
_LOSSY_STEPS = ("BertNormalizer", "Lowercase", "NFD", "NFKC", "NFKD", "Nmt", "StripAccents")


def charsmap_keeping(charsmap: bytes, characters: Set[str]) -> bytes:
    """Returns SentencePiece's compiled rules without those that change any of `characters`.

    Any white space among them becomes a plain space.
    """
    from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec  # type: ignore[attr-defined]

    if not charsmap:
        return charsmap
    spec = NormalizerSpec(precompiled_charsmap=charsmap)
    rules = sentencepiece.SentencePieceNormalizer(normalizer_spec=spec).Decompile()
    # A rule that composes a letter and its accent stays, even if the accent is kept.
    changed = {source for source, _ in rules if source in characters}
    kept = [(source, result) for source, result in rules if changed.isdisjoint(source)]
    spaces = [(character, " ") for character in sorted(characters) if character.isspace()]
    if not changed and not spaces:
        return charsmap
    sentencepiece.set_min_log_level(1)  # Or it prints its progress.
    compiled = sentencepiece.SentencePieceNormalizer(norm_map=kept + spaces)
    return NormalizerSpec.FromString(compiled.serialized_normalizer_spec()).precompiled_charsmap


def normalizer_keeping(step: dict[str, Any] | None, characters: Set[str]) -> dict[str, Any] | None:
    """Returns the `normalizer` of a `tokenizer.json`, changed so that it keeps `characters`."""
    if step is None:
        return None
    if step["type"] == "Sequence":
        steps = [normalizer_keeping(each, characters) for each in step["normalizers"]]
        return step | {"normalizers": steps}
    if step["type"] == "Precompiled":
        charsmap = charsmap_keeping(base64.b64decode(step["precompiled_charsmap"]), characters)
        return step | {"precompiled_charsmap": base64.b64encode(charsmap).decode()}
    return {"type": "NFC"} if step["type"] in _LOSSY_STEPS else step
