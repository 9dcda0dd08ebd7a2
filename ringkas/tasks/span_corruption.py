"""T5's pretraining task on a corpus's bodies: fill in spans that were taken out at random."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from ringkas.spec.model import DEFAULT_LENGTHS
from ringkas.tasks.seqio_task import ArticleSource, CorpusTask
from ringkas.vocabulary.base import SEPARATOR, Vocabulary

_NOISE_DENSITY, _MEAN_SPAN_LENGTH = 0.15, 3  # As in T5.
_MAX_SPANS = 100


class SpanCorruptionTask(CorpusTask):
    def __init__(
        self, name: str, source: ArticleSource, vocabulary: Vocabulary, feature: seqio.Feature
    ) -> None:
        self.vocabulary = vocabulary
        features = {"inputs": feature, "targets": feature}
        super().__init__(name, source, features, preprocessors=[self._corrupt])

    def _corrupt(
        self, dataset: tf.data.Dataset, sequence_length: Mapping[str, int] | None = None
    ) -> tf.data.Dataset:
        vocabulary, lengths = self.vocabulary, {**DEFAULT_LENGTHS, **(sequence_length or {})}

        def encode(body: bytes, language: bytes, seed: np.ndarray) -> list[np.ndarray]:
            random = np.random.default_rng(seed.astype(np.uint32))
            sides = corrupt_spans(body.decode(), language.decode(), vocabulary, lengths, random)
            return [np.array(ids, np.int32) for ids in sides]

        @seqio.map_over_dataset(num_seeds=1)
        def corrupt(example: dict[str, tf.Tensor], seed: tf.Tensor) -> dict[str, Any]:
            given = [example["article"], example["language"], seed]
            inputs, targets = tf.numpy_function(encode, given, [tf.int32] * 2, stateful=False)
            return {
                "id": example["id"],
                "language": example["language"],
                "article": example["article"],
                "inputs": tf.ensure_shape(inputs, [None]),
                "targets": tf.ensure_shape(targets, [None]),
                # Every epoch takes another window, so no text is lost.
                "inputs_truncated": False,
                "targets_truncated": False,
            }

        return corrupt(dataset)


def corrupt_spans(
    text: str,
    language: str,
    vocabulary: Vocabulary,
    lengths: Mapping[str, int],
    random: np.random.Generator,
) -> tuple[list[int], list[int]]:
    """Returns a source and a target, from a random window of the text for which both fit.

    A sentinel stands for each span. In a vocabulary that has none, `<sep>` stands for them all.
    """
    tokens, opening = vocabulary.encode(text), vocabulary.opening(language)
    prefix = [token for token in opening if token != vocabulary.start_id]
    source_room = lengths["inputs"] - len(opening) - 1
    target_room = lengths["targets"] - len(prefix) - 1
    sizes = np.arange(1, len(tokens) + 1)
    noise = np.round(sizes * _NOISE_DENSITY).clip(1).astype(int)
    spans = np.round(noise / _MEAN_SPAN_LENGTH).clip(1, _MAX_SPANS).astype(int)
    fitting = np.flatnonzero(
        (sizes - noise + spans <= source_room) & (noise + spans <= target_room)
    )
    source, target = list(opening), prefix
    if len(fitting):
        size, hidden, count = (int(each[fitting[-1]]) for each in (sizes, noise, spans))
        start = int(random.integers(len(tokens) - size + 1))
        # Kept text separates the spans, but may be missing before the first and after the last.
        kept = _partition(size - hidden + 2, count + 1, random)
        kept[[0, -1]] -= 1
        sentinels = vocabulary.sentinel_ids or [vocabulary.marker_id(SEPARATOR)] * count
        for index, span in enumerate(_partition(hidden, count, random)):
            gap = start + kept[index]
            source += [*tokens[start:gap], sentinels[index]]
            target += [sentinels[index], *tokens[gap : gap + span]]
            start = gap + span
        source += tokens[start : start + kept[-1]]
    return [*source, vocabulary.end_id], [*target, vocabulary.end_id]


def _partition(total: int, parts: int, random: np.random.Generator) -> np.ndarray:
    """Returns `parts` random positive lengths that add up to `total`."""
    cuts = np.sort(random.choice(total - 1, parts - 1, replace=False)) + 1
    return np.diff(cuts, prepend=0, append=total)
