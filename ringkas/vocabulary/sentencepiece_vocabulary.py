"""T5's and mT5's `spiece.model`, and the conversion of such a model to a `tokenizer.json`."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import sentencepiece
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from ringkas.vocabulary.base import RARE_SCORE, UNKNOWN, UNMATCHED_SCORE, Vocabulary
from ringkas.vocabulary.normalizer import charsmap_keeping

Pieces = list[tuple[str, float]]  # Each piece and its score, in the order of their ids.

_SENTINELS = 100


class SentencePieceVocabulary(Vocabulary):
    kind = "sentencepiece"
    file_name = "spiece.model"

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._model = model = _load(data)
        count = model.get_piece_size()
        self.unknown_id = model.unk_id()
        # mT5's sentinels are among its pieces. T5's follow its pieces, unnamed.
        names = (f"{space}<extra_id_{n}>" for n in range(_SENTINELS) for space in ("", "▁"))
        named = [i for i in map(self.piece_id, names) if i is not None]
        self.first_marker_id = count if named else count + _SENTINELS
        added = filter(model.is_control, range(max(named, default=count), count))
        unnamed = range(count, self.first_marker_id)
        self.control_ids = frozenset([self.pad_id, self.end_id, *named, *added, *unnamed])

    def as_tokenizer(self) -> Tokenizer:
        pieces = read_pieces(self.data)
        unnamed = reversed(range(self.first_marker_id - len(pieces)))
        pieces += [(f"<extra_id_{number}>", 0.0) for number in unnamed]
        special = [pieces[i][0] for i in sorted({*self.control_ids, self.unknown_id})]
        return unigram_tokenizer(self.data, pieces, self.unknown_id, special)

    def subset(self, ids: Sequence[int]) -> "SentencePieceVocabulary":
        model = _parse(self.data)
        trimmed = type(model)(
            pieces=[model.pieces[i] for i in ids if i < len(model.pieces)],
            trainer_spec=model.trainer_spec,
            normalizer_spec=model.normalizer_spec,
        )
        trimmed.trainer_spec.vocab_size = len(trimmed.pieces)
        return SentencePieceVocabulary(trimmed.SerializeToString())

    def with_characters(self, new: Sequence[str], kept: Set[str]) -> "SentencePieceVocabulary":
        model = self._with_named_sentinels()
        for character in new:
            model.pieces.add(piece=character, score=RARE_SCORE)
        spec = model.normalizer_spec
        spec.precompiled_charsmap = charsmap_keeping(spec.precompiled_charsmap, kept)
        return SentencePieceVocabulary(model.SerializeToString())

    def with_added_tokens(self, tokens: Mapping[int, str]) -> "SentencePieceVocabulary":
        """Returns it with the tokens that follow its own, by id. A gap becomes a control token."""
        if max(tokens, default=0) < self.first_marker_id:
            return self
        model = self._with_named_sentinels()
        for token in range(self.first_marker_id, max(tokens) + 1):
            piece = tokens.get(token, "").replace(" ", "▁")
            if piece and self.piece_id(piece) is None:
                model.pieces.add(piece=piece, score=0)
            else:
                model.pieces.add(piece=f"<unused_{token}>", type=model.SentencePiece.CONTROL)
        extended = SentencePieceVocabulary(model.SerializeToString())
        return extended.with_characters([], kept=set("".join(tokens.values())) - {" "})

    def _with_named_sentinels(self) -> Any:
        """Returns the model with a piece for every id, so that more can follow."""
        model = _parse(self.data)
        for number in reversed(range(self.first_marker_id - len(model.pieces))):
            model.pieces.add(piece=f"<extra_id_{number}>", type=model.SentencePiece.CONTROL)
        return model

    def piece_id(self, piece: str) -> int | None:
        found = self._model.piece_to_id(piece)
        return None if found == self.unknown_id else found

    def _encode(self, text: str) -> list[int]:
        return self._model.encode(text)

    def _decode(self, ids: list[int]) -> str:
        return self._model.decode(ids).replace(f" {UNKNOWN} ", UNKNOWN)

    def _spell(self, control_id: int) -> list[int]:
        return self._model.piece_to_id(list(self._model.id_to_piece(control_id)))


def read_pieces(data: bytes) -> Pieces:
    """Returns the pieces of a serialised SentencePiece model."""
    model = _load(data)
    # SentencePiece never matches a byte piece against the text "<0x41>", but `tokenizers` does.
    return [
        (model.id_to_piece(i), UNMATCHED_SCORE if model.is_byte(i) else model.get_score(i))
        for i in range(model.get_piece_size())
    ]


def unigram_tokenizer(
    data: bytes, pieces: Pieces, unknown_id: int, special: Sequence[str]
) -> Tokenizer:
    """Returns a tokeniser of `pieces` that splits text as the SentencePiece model `data` does."""
    model = _parse(data)
    tokenizer = Tokenizer(models.Unigram(pieces, unknown_id, model.trainer_spec.byte_fallback))
    if rules := model.normalizer_spec.precompiled_charsmap:
        tokenizer.normalizer = normalizers.Precompiled(rules)
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def _parse(data: bytes) -> Any:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    return ModelProto.FromString(data)


def _load(data: bytes) -> sentencepiece.SentencePieceProcessor:
    model = sentencepiece.SentencePieceProcessor()
    model.load_from_serialized_proto(data)  # The constructor would accept an empty file.
    return model
