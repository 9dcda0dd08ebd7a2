"""Packs each step's examples into arrays, end to end, so that little of a batch is padding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ringkas.devices.attention import Packing, Tier
from ringkas.train.sampling import INDEX, LENGTHS, TASK, Examples, Sampler
from ringkas.train.shapes import Layout, Shape, choose_shapes, deal_rows
from ringkas.vocabulary.base import MOST_OWN_FIELDS, TARGET_MARKERS, Vocabulary

# The loss groups: tokens that are not learned, those of one-target examples, and each field's.
NO_LOSS, _PLAIN = 0, 1
FIRST_FIELD = 2  # The fields' groups follow, in the order of their markers.
GROUPS = FIRST_FIELD + len(TARGET_MARKERS) + MOST_OWN_FIELDS
_ONE_DEVICE = Layout()


class Example(NamedTuple):
    source: np.ndarray
    targets: np.ndarray  # One or several, each with its end token.
    summed: Sequence[str]  # Its task's fields, if each one's mean loss counts separately.
    number: int  # Its place in the global batch.
    weights: Sequence[float] = ()  # Of those fields' losses, unless all are 1.


class Batch(NamedTuple):
    """Arrays of [microbatches, devices, ...]. Each row holds several articles, end to end.

    An article's targets form one decoder sequence, in which `positions` starts again for each.
    """

    source: Any  # [..., source tokens]
    source_packing: Packing
    tokens: Any  # [..., target tokens]: what the decoder reads
    target_packing: Packing
    positions: Any
    labels: Any
    groups: Any  # The loss adds up means, one over each group's tokens in the whole step.
    fields: Any  # As `groups`, if every task's losses were summed. It is only for the log.
    group_draws: Any  # [..., GROUPS]: the row's articles drawn for each group, times its weight
    numbers: Any  # [..., articles]: each article's place in the global batch, which seeds dropout

    @property
    def shape(self) -> Shape:
        microbatches, _, source_tokens = self.source.shape
        tiers, (targets,) = self.source_packing.tiers, self.target_packing.tiers
        return Shape(microbatches, source_tokens, self.tokens.shape[-1], tiers, targets.length)


class Batches:
    """Makes the batch of any step. Its examples are the same under any `Layout`."""

    def __init__(
        self,
        tasks: Sequence[Examples],
        vocabulary: Vocabulary,
        batch_size: int,
        seed: int,
        layout: Layout = _ONE_DEVICE,
    ) -> None:
        self.sampler = Sampler(tasks, batch_size, seed)
        self.shapes = choose_shapes(self.sampler, layout)
        self._vocabulary, self._devices = vocabulary, layout.devices
        self.fields = list(vocabulary.target_marker_ids)

    def __call__(self, step: int, devices: np.ndarray | slice = slice(None)) -> Batch:
        """Returns these devices' rows of a step, counted from 0. It reads no other examples."""
        draws = self.sampler.draws(step)
        lengths = draws[:, LENGTHS]
        for shape in self.shapes:  # The last one fits any batch.
            rows = deal_rows(lengths, shape.microbatches * self._devices)
            if shape.fits(lengths[rows]).all():
                break

        def example(number: int) -> Example:
            task = self.sampler.tasks[draws[number, TASK]]
            source, targets = task.pair(draws[number, INDEX])
            return Example(source, targets, task.summed, number, task.weights)

        own = rows.reshape(shape.microbatches, self._devices, -1)[:, devices]
        examples = [list(map(example, row)) for microbatch in own for row in microbatch]
        return make_batch(examples, shape, self._vocabulary)


def make_batch(rows: Sequence[Sequence[Example]], shape: Shape, vocabulary: Vocabulary) -> Batch:
    """Packs `rows`, which lists each microbatch's rows in turn."""
    source_lengths = np.array([[len(_prefilled(each, vocabulary)) for each in row] for row in rows])
    target_lengths = np.array([[len(example.targets) for example in row] for row in rows])
    batch = _blank_rows(shape, source_lengths, target_lengths, vocabulary.pad_id)
    for row, examples in enumerate(rows):
        _fill_row(batch, row, examples, vocabulary)
    return jax.tree.map(lambda x: x.reshape(shape.microbatches, -1, x.shape[-1]), batch)


def abstract_batch(shape: Shape, devices: int) -> Batch:
    """Returns a batch of `ShapeDtypeStruct`s, from which to compile a step."""
    empty = np.zeros((1, sum(tier.sequences for tier in shape.tiers)))
    row = _blank_rows(shape, source_lengths=empty, target_lengths=empty, pad_id=0)
    rows = shape.microbatches, devices
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*rows, x.shape[-1]), x.dtype), row)


def _blank_rows(
    shape: Shape, source_lengths: np.ndarray, target_lengths: np.ndarray, pad_id: int
) -> Batch:
    """Returns [rows, ...] of padding, with room for articles of these [rows, articles] lengths."""
    rows, articles = source_lengths.shape
    size = rows, shape.target_tokens
    one_tier = [Tier(articles, shape.target_length)]
    return Batch(
        source=np.full((rows, shape.source_tokens), pad_id, np.int32),
        source_packing=Packing.of_lengths(source_lengths, shape.source_tokens, shape.tiers),
        tokens=np.full(size, pad_id, np.int32),
        target_packing=Packing.of_lengths(target_lengths, shape.target_tokens, one_tier),
        positions=np.zeros(size, np.int32),
        labels=np.full(size, pad_id, np.int32),
        groups=np.full(size, NO_LOSS, np.int32),
        fields=np.full(size, NO_LOSS, np.int32),
        group_draws=np.zeros((rows, GROUPS), np.float32),
        numbers=np.zeros((rows, articles), np.int32),
    )


def _prefilled(example: Example, vocabulary: Vocabulary) -> np.ndarray:
    source, _ = vocabulary.decoder_start(example.source)
    return source


def _fill_row(batch: Batch, row: int, examples: Sequence[Example], vocabulary: Vocabulary) -> None:
    """Writes examples into a blank row.

    The tokens of all one-target examples form one loss group. Where losses are summed, each field
    is a group of its own.
    """
    sources = np.concatenate([_prefilled(example, vocabulary) for example in examples])
    batch.source[row, : len(sources)] = sources
    batch.numbers[row] = [example.number for example in examples]
    markers = vocabulary.target_marker_ids
    by_marker = {marker: group for group, marker in enumerate(markers.values(), FIRST_FIELD)}
    start = 0
    for example in examples:
        drawn_for = [by_marker[markers[field]] for field in example.summed] or _PLAIN
        batch.group_draws[row, drawn_for] += example.weights or 1
        _, first_token = vocabulary.decoder_start(example.source)
        for target in vocabulary.split_targets(example.targets.tolist()):
            stop = start + len(target)
            batch.tokens[row, start:stop] = [first_token, *target[:-1]]
            batch.labels[row, start:stop] = target
            batch.positions[row, start:stop] = range(len(target))
            forced = vocabulary.forced_prefix(target)
            learned = slice(start + len(forced), stop)
            group = by_marker[forced[-1]] if forced else _PLAIN
            batch.fields[row, learned] = group
            batch.groups[row, learned] = group if example.summed else _PLAIN
            start = stop
