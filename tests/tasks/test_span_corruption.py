"""Span corruption, and random tasks in training."""

import itertools
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.tasks.span_corruption import corrupt_spans
from ringkas.train import shapes
from ringkas.train.sampling import Examples, RandomExamples, Sampler
from ringkas.train.step import Trainer
from ringkas.vocabulary.base import SEPARATOR, ByteVocabulary
from ringkas.vocabulary.pretrained import load_vocabulary
from tests.commands import train
from tests.made import read_lines, sample_articles, short_corpus

BYTES = ByteVocabulary()


def pieces(ids, marks):
    return [list(run) for is_mark, run in itertools.groupby(ids, marks.__contains__) if not is_mark]


@given(
    st.text("abcdef", max_size=700), st.integers(8, 512), st.integers(8, 128), st.integers(0, 99)
)
def test_the_target_fills_the_gaps_of_a_window_that_fits(text, inputs, targets, seed):
    lengths, gap = {"inputs": inputs, "targets": targets}, BYTES.marker_id(SEPARATOR)
    source, target = corrupt_spans(text, "en", BYTES, lengths, np.random.default_rng(seed))
    assert len(source) <= inputs and len(target) <= targets
    spans = iter(pieces(target[:-1], {gap}))
    filled = [i for token in source[:-1] for i in (next(spans) if token == gap else [token])]
    assert BYTES.decode(filled) in text and next(spans, None) is None
    assert bool(filled) == bool(text)


def test_t5_gets_its_own_sentinels_on_15_percent_of_the_tokens_in_spans_of_3():
    vocabulary = load_vocabulary("google/flan-t5-small")
    text = " ".join(x.article for x in sample_articles("train") if x.language == "en")
    lengths, random = {"inputs": 512, "targets": 114}, np.random.default_rng(0)
    source, target = corrupt_spans(text, "en", vocabulary, lengths, random)
    spans = pieces(target[:-1], vocabulary.control_ids)
    names = [f"<extra_id_{number}>" for number in range(len(spans))]
    sentinels = list(map(vocabulary.as_tokenizer().token_to_id, names))
    for side in (source, target):
        assert [token for token in side[:-1] if token in vocabulary.control_ids] == sentinels
    hidden = sum(map(len, spans))
    assert hidden / (len(source) - 1 - len(spans) + hidden) == pytest.approx(0.15, abs=0.005)
    assert hidden / len(spans) == pytest.approx(3, abs=0.1) and len(source) > 500


def test_an_epoch_may_have_more_or_fewer_examples_than_the_first():
    def epoch(number):
        return Examples.of([(np.full(1 + number, number), np.ones(2))] * (4, 3, 6)[number])

    task = RandomExamples(**vars(epoch(0)), redraw=epoch, max_lengths=(3, 2))
    for step in range(3):
        draws = Sampler([task], 4, 0).draws(step)
        assert [task.pair(index)[0].tolist() for index in draws[:, 1]] == [[step] * (1 + step)] * 4
        assert set(draws[:, 2]) == {1 + step}


def test_each_epoch_has_new_gaps_and_a_restart_is_exact(tmp_path, monkeypatch):
    seen, step = [], Trainer.step

    def recording_step(self, state, batch, *more):
        seen.append(bytes(np.sort(batch.labels, axis=None)))
        return step(self, state, batch, *more)

    monkeypatch.setattr(Trainer, "step", recording_step)
    monkeypatch.setattr(shapes, "_MIN_SAMPLED_STEPS", 2)  # Each step here is an epoch to draw.
    flags = "--gin.TRAIN_STEPS=4", "--gin.EVAL_PERIOD=2", "--gin.Training.keep_checkpoints=2"
    run, corpus = tmp_path / "run", short_corpus(tmp_path / "corpus")
    said = train(run, corpus, "ringkas_span_corruption", *flags)
    assert len(set(seen)) == 4 and "the lowest dev_loss" in said
    losses = read_lines(run / "dev_loss.jsonl")
    shutil.rmtree(run / "checkpoint_4")
    train(run, corpus, "ringkas_span_corruption", *flags)
    assert seen[4:] == seen[2:4] and read_lines(run / "dev_loss.jsonl") == losses
