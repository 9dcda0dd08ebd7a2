"""Adapts our vocabularies to `seqio.Vocabulary`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from ringkas.errors import UserError
from ringkas.tasks.structured import decode_text
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import load_vocabulary
from ringkas.vocabulary.sentencepiece_vocabulary import SentencePieceVocabulary


class DecodedText(str):
    """Text that keeps its ids, so that a postprocessor can tell a marker from its spelling."""

    ids: list[int]


class SeqioVocabulary(seqio.Vocabulary):
    def __init__(self, ours: Vocabulary) -> None:
        super().__init__()
        self.ours = ours

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SeqioVocabulary) and self.ours.description == other.ours.description
        )

    def __hash__(self) -> int:
        return hash(self.ours.description["digest"])

    @property
    def pad_id(self) -> int:
        return self.ours.pad_id

    @property
    def bos_id(self) -> int:
        return self.ours.start_id

    @property
    def eos_id(self) -> int:
        return self.ours.end_id

    @property
    def unk_id(self) -> int:
        return self.ours.unknown_id

    @property
    def _base_vocab_size(self) -> int:
        return self.ours.size  # With the markers, which SeqIO would otherwise decode as unknown.

    def _encode(self, s: str) -> Sequence[int]:
        return self.ours.encode(s)

    def _decode(self, ids: Iterable[int]) -> DecodedText:
        plain = [int(i) for i in ids]
        text = DecodedText(decode_text(plain, self.ours))
        text.ids = plain
        return text

    def _encode_tf(self, s: tf.Tensor) -> tf.Tensor:
        def encode(text: bytes) -> np.ndarray:
            return np.array(self.ours.encode(text.decode()), np.int32)

        return tf.ensure_shape(tf.numpy_function(encode, [s], tf.int32, stateful=False), [None])

    def _decode_tf(self, ids: tf.Tensor) -> tf.Tensor:
        def decode(array: np.ndarray) -> np.ndarray:
            rows = array.reshape(-1, array.shape[-1])
            texts = np.array([self._decode(row).encode() for row in rows], object)
            return texts.reshape(array.shape[:-1])

        texts = tf.numpy_function(decode, [ids], tf.string, stateful=False)
        return tf.ensure_shape(texts, ids.shape[:-1])


class UsersVocabulary(SeqioVocabulary):
    """The vocabulary for a user's own tasks."""

    @property
    def vocab_size(self) -> int:
        """Ends with the sentinels, as T5's preprocessors count those down from here."""
        sentinels = self.ours.sentinel_ids
        return sentinels[0] + 1 if sentinels else self.ours.first_marker_id


def as_seqio(vocabulary: Any) -> tuple[Vocabulary, seqio.Vocabulary]:
    """Returns our vocabulary, which makes the ids, and the one that a task's features name.

    T5X refuses a task whose vocabulary is not equal to its model's, so SeqIO's own is kept.
    """
    if isinstance(vocabulary, SeqioVocabulary):
        return vocabulary.ours, vocabulary
    if isinstance(vocabulary, seqio.SentencePieceVocabulary):
        if (vocabulary.pad_id, vocabulary.eos_id) != (Vocabulary.pad_id, Vocabulary.end_id):
            raise UserError("The SentencePiece model must be like T5's: 0 pads, and 1 ends a text.")
        return SentencePieceVocabulary(vocabulary.sp_model), vocabulary
    if isinstance(vocabulary, seqio.Vocabulary):
        raise UserError(
            f"A {type(vocabulary).__name__} cannot take our markers. Give a "
            "seqio.SentencePieceVocabulary, or a model's name or folder."
        )
    ours = vocabulary if isinstance(vocabulary, Vocabulary) else load_vocabulary(str(vocabulary))
    return ours, SeqioVocabulary(ours)
