"""T5's and mT5's `spiece.model`, and the conversion of such a model to a `tokenizer.json`."""

import re
from collections.abc import Sequence
from typing import Any

import sentencepiece
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from ringkas.vocabulary.base import Vocabulary

Pieces = list[tuple[str, float]]  # Each piece and its score, in the order of their ids.

_SENTINELS = 100
# SentencePiece never matches a byte piece against text that reads "<0x41>", but `tokenizers` does.
# With this score, any other way to write that text wins.
_BYTE_SCORE = -1000.0


class SentencePieceVocabulary(Vocabulary):
    kind = "sentencepiece"
    file_name = "spiece.model"

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._model = model = _load(data)
        count = model.get_piece_size()
        # mT5's last pieces are its sentinels. T5's sentinels follow its pieces, unnamed.
        last = range(max(0, count - _SENTINELS), count)
        named = [i for i in last if re.fullmatch(r"▁?<extra_id_\d+>", model.id_to_piece(i))]
        self.first_marker_id = count if named else count + _SENTINELS
        self.unknown_id = model.unk_id()
        self.control_ids = frozenset(
            [self.pad_id, self.end_id, *named, *range(count, self.first_marker_id)]
        )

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

    def _encode(self, text: str) -> list[int]:
        return self._model.encode(text)

    def _decode(self, ids: list[int]) -> str:
        return self._model.decode(ids)

    def _spell(self, control_id: int) -> list[int]:
        return self._model.piece_to_id(list(self._model.id_to_piece(control_id)))


def read_pieces(data: bytes) -> Pieces:
    """Returns the pieces of a serialised SentencePiece model."""
    model = _load(data)
    return [
        (model.id_to_piece(i), _BYTE_SCORE if model.is_byte(i) else model.get_score(i))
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
