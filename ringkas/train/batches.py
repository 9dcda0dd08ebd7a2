"""Pads a step's examples into arrays, and weights each target token's loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ringkas.models.vocabulary import Vocabulary
from ringkas.train.sampling import Examples, Sampler
from ringkas.train.shapes import Shape, choose_shapes

_NO_LOSS, _PLAIN = 0, 1  # Any other group of tokens goes by the id of its target's marker.


class Batch(NamedTuple):
    """A row is an article. Its targets follow one another in the decoder's row."""

    source: Any  # [batch, source]
    source_mask: Any
    tokens: Any  # [batch, target]: what the decoder reads
    positions: Any  # Within each target.
    labels: Any
    weights: Any  # The step's loss is the sum of these times the tokens' losses.


class Batches:
    def __init__(
        self, tasks: Sequence[Examples], vocabulary: Vocabulary, batch_size: int, seed: int
    ) -> None:
        self.sampler = Sampler(tasks, batch_size, seed)
        self.shapes = choose_shapes(self.sampler)
        self._vocabulary = vocabulary

    def __call__(self, step: int) -> Batch:
        """The global batch of a step, counted from 0."""
        draws, tasks = self.sampler.draws(step), self.sampler.tasks
        needed = draws[:, 2:].max(0)
        shape = next(shape for shape in self.shapes if (needed <= shape).all())
        rows = [(*tasks[task].pair(index), tasks[task].summed) for task, index in draws[:, :2]]
        return make_batch(rows, shape, self._vocabulary)


def make_batch(
    rows: Sequence[tuple[np.ndarray, np.ndarray, bool]], shape: Shape, vocabulary: Vocabulary
) -> Batch:
    """Each row is a source, its targets, and whether their losses are summed.

    The loss is a sum of means: one over all plain examples' tokens, and one for each kind of summed
    target. The means are over the whole step, so microbatches need only add up their parts.
    """
    source = np.full((len(rows), shape[0]), vocabulary.pad_id, np.int32)
    source_mask = np.zeros(source.shape, bool)
    tokens = np.full((len(rows), shape[1]), vocabulary.pad_id, np.int32)
    labels, positions, groups = tokens.copy(), np.zeros_like(tokens), np.full_like(tokens, _NO_LOSS)
    for row, (inputs, targets, summed) in enumerate(rows):
        source[row, : len(inputs)], source_mask[row, : len(inputs)] = inputs, True
        labels[row, : len(targets)] = targets
        start = 0
        for target in vocabulary.split_targets(targets.tolist()):
            stop, forced = start + len(target), vocabulary.forced_prefix(target)
            tokens[row, start:stop] = [vocabulary.start_id, *target[:-1]]
            positions[row, start:stop] = np.arange(len(target))
            groups[row, start + len(forced) : stop] = forced[-1] if summed else _PLAIN
            start = stop
    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    weights = ((groups != _NO_LOSS) / sizes[which]).astype(np.float32)
    return Batch(source, source_mask, tokens, positions, labels, weights)
