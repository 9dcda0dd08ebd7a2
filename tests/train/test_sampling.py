import collections
import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.train.batches import Batches
from ringkas.train.sampling import Examples, Sampler
from ringkas.train.shapes import Layout
from ringkas.vocabulary.base import ByteVocabulary


def examples(count, rate=1.0):
    random = np.random.default_rng(count)
    sources, targets = (np.cumsum([0, *random.integers(2, top, count)]) for top in (500, 90))
    return Examples(np.full(sources[-1], 7), sources, np.full(targets[-1], 7), targets, rate)


@given(st.integers(0, 10**7), st.integers(1, 9))
def test_a_batch_depends_only_on_the_seed_and_the_step(step, batch_size):
    tasks = [examples(300, 2), examples(7)]
    used = Sampler(tasks, batch_size, seed=1)
    for earlier in (step + 40, 0, max(step - 1, 0)):
        used.draws(earlier)
    assert np.array_equal(used.draws(step), Sampler(tasks, batch_size, seed=1).draws(step))


RAMP = [{0: 9, 300: 0}, {100: 0, 200: 3}, 1]


@given(st.integers(0, 2000), st.integers(1, 9))
def test_so_does_a_batch_on_a_schedule(step, batch_size):
    tasks = list(map(examples, (300, 7, 40), RAMP))
    used = Sampler(tasks, batch_size, seed=1)
    used.draws(step + 40)
    assert np.array_equal(used.draws(step), Sampler(tasks, batch_size, seed=1).draws(step))


@pytest.mark.parametrize("batch_size", [1, 8, 256])
def test_the_draws_follow_a_schedule_and_spare_a_task_at_weight_0(batch_size):
    sampler = Sampler(list(map(examples, (9000, 7, 400), RAMP)), batch_size, seed=0)
    draws = np.array([sampler.draws(step) for step in range(400)])
    counts = (draws[..., :1] == np.arange(3)).sum(1)
    steps = np.arange(1, 401)
    rates = np.stack([9 - 0.03 * steps, 0.03 * steps - 3, np.ones(400)], 1).clip(0, [9, 3, 1])
    shares = rates.round(9) / rates.sum(1, keepdims=True)
    assert not counts[shares == 0].any()
    for stretch in np.split(np.arange(400), 20):  # Three standard errors of independent draws.
        error = counts[stretch].mean(0) / batch_size - shares[stretch].mean(0)
        assert np.abs(error).max() < 3 * 0.5 / np.sqrt(len(stretch) * batch_size)
    assert sampler.drawn(333).tolist() == counts[:333].sum(0).tolist()
    assert sampler.drawn(300)[0] == pytest.approx(batch_size * shares[:, 0].sum(), abs=2)
    early = draws[:100]
    small = early[early[..., 0] == 2][:, 1]  # No article comes twice before all have come once.
    assert len(set(small)) == min(len(small), 400)


def test_a_schedule_that_ends_on_longer_articles_keeps_the_tight_shape():
    short = Examples(np.full(4000, 7), np.arange(401) * 10, np.full(1600, 7), np.arange(401) * 4)
    tasks = [
        dataclasses.replace(short, rate={1000: 1, 2000: 0}),
        examples(4000, {1000: 0, 2000: 1}),
    ]
    batches = Batches(tasks, ByteVocabulary(), 16, 0)
    shapes = [batches(step).shape for step in range(2000, 2400, 20)]
    assert len(batches.shapes) == 2 and shapes.count(batches.shapes[0]) >= 15


def test_fixed_rates_give_the_batches_that_stored_runs_had():
    """The tasks and indices are those that the released sampler draws."""
    sampler = Sampler([examples(20_000, 16**0.3), examples(300, 2), examples(7, 0.1)], 4, seed=1)
    assert sampler.draws(0)[:, :2].tolist() == [[0, 9229], [1, 169], [1, 129], [0, 10477]]
    assert sampler.draws(123_456)[:, 1].tolist() == [11574, 11974, 1466, 4990]


def test_another_seed_gives_other_batches():
    one, other = (Sampler([examples(300)], 8, seed).draws(0) for seed in (1, 2))
    assert not np.array_equal(one, other)


def test_each_epoch_holds_each_article_once_in_a_new_order():
    sampler = Sampler([examples(400)], 8, seed=0)
    first, second = np.concatenate([sampler.draws(step)[:, 1] for step in range(100)]).reshape(
        2, -1
    )
    assert sorted(first) == sorted(second) == list(range(400))
    assert list(first) != list(second)


def test_tasks_are_drawn_at_their_rates_whatever_their_sizes():
    sampler = Sampler([examples(10, 6), examples(900, 3), examples(50, 1)], 8, seed=0)
    counts = collections.Counter(task for step in range(500) for task in sampler.draws(step)[:, 0])
    assert [counts[task] / 4000 for task in range(3)] == pytest.approx([0.6, 0.3, 0.1], abs=0.005)


@pytest.mark.parametrize(("count", "batch_size"), [(9000, 8), (20_000, 8), (1100, 500)])
def test_whole_epochs_leave_no_article_out(count, batch_size):
    sampler = Sampler([examples(count)], batch_size, seed=0)
    drawn = np.concatenate([sampler.draws(i)[:, 1] for i in range(sampler.steps_per_epoch)])
    assert len(set(drawn)) == count


@pytest.mark.parametrize(
    ("batch_size", "layout"), [(8, Layout(max_tiers=3)), (64, Layout(devices=4, microbatches=2))]
)
def test_batches_take_two_shapes_at_most_and_little_padding(batch_size, layout):
    batches = Batches([examples(40_000)], ByteVocabulary(), batch_size, 0, layout)
    made = [batches(step) for step in range(0, 3 * batches.sampler.steps_per_epoch, 53)]
    assert {batch.shape for batch in made} <= set(batches.shapes) and len(batches.shapes) == 2
    # Padded to the longest, these lengths would fill half of a batch.
    assert sum((x.source > 0).sum() for x in made) / sum(x.source.size for x in made) > 0.9
    assert sum((x.labels > 0).sum() for x in made) / sum(x.labels.size for x in made) > 0.85
    usual, fallback = batches.shapes
    assert fallback.source_tokens <= usual.source_tokens + usual.target_tokens


def test_a_rare_long_article_does_not_pad_every_batch():
    sources = np.cumsum([0, 4000, *[100] * 1999])
    task = Examples(np.full(sources[-1], 7), sources, np.full(16_000, 7), np.arange(2001) * 8)
    batches = Batches([task], ByteVocabulary(), 8, 0)
    shapes = collections.Counter(batches(step).shape for step in range(250))
    assert [shapes[shape] for shape in batches.shapes] == [249, 1]
    assert batches.shapes[0].source_tokens < 850


@given(st.integers(1, 200), st.integers(0, 10**6), *[st.integers(1, 3)] * 4)
def test_every_layout_holds_each_drawn_example_whole(count, step, devices, parts, each, tiers):
    task = examples(count)
    task.inputs[:] = 300 + np.arange(len(task.inputs))
    layout = Layout(devices, parts, 700, tiers)
    # From so small a sample, many batches also need the second shape.
    with mock.patch("ringkas.train.shapes._MAX_SAMPLED_STEPS", 4):
        batches = Batches([task], ByteVocabulary(), devices * parts * each, 0, layout)
    batch, draws, found = batches(step), batches.sampler.draws(step), {}
    packing = batch.source_packing
    for row in np.ndindex(batch.source.shape[:2]):
        padded = np.append(batch.source[row], 0)[packing.to_padded[row]]
        widths = [tier.length for tier in packing.tiers for _ in range(tier.sequences)]
        sources = np.split(padded, np.cumsum(widths)[:-1])
        found |= {n: x[x > 0].tolist() for n, x in zip(batch.numbers[row], sources, strict=True)}
    assert found == {n: task.pair(index)[0].tolist() for n, index in enumerate(draws[:, 1])}
    np.testing.assert_equal(batches(step, np.array([devices - 1])).labels, batch.labels[:, -1:])
