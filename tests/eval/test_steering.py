"""Alternatives, samples, limits and the check. `test_parity.py` has the n best of transformers."""

import collections
import csv
import functools
import itertools
import json

import jax
import numpy as np
import pyarrow.parquet
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import Article, read_articles
from ringkas.corpus.article import Alternative
from ringkas.decoding import sampling
from ringkas.decoding.beams import Controls
from ringkas.decoding.second_search import fanned_out
from ringkas.decoding.token_table import token_table
from ringkas.devices.cpu import CpuBackend
from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError
from ringkas.eval import Predictor
from ringkas.eval.choices import Choices
from ringkas.jobs.model import Model
from ringkas.spec.decoding import Decoding
from ringkas.text import words
from ringkas.text.word_lists import is_common_word
from ringkas.vocabulary.pretrained import load_vocabulary
from tests.commands import on_split, predict, refusal, ringkas
from tests.made import SHORT, read_lines, sample_articles

FLAN = "google/flan-t5-small"
ARTICLES = [Article(each["id"], each["language"], each["article"]) for each in SHORT]


@pytest.fixture(scope="module")
def engines(learned, int8):
    run = Predictor(learned[0], hardware=Hardware("float32", decode_batch_size=4))
    return {"run": run, "export": Predictor(int8)}


@pytest.fixture(params=["run", "export"])
def predictor(request, engines):
    return engines[request.param]


def summaries(predictor, articles=ARTICLES, **settings):
    settings.setdefault("alternatives", 1)
    found = predictor.predict(articles, ["summary"], decoding={"summary": settings})
    return [[each.text for each in one.alternatives["summary"]] for one in found]


def test_the_command_lists_alternatives_best_first_in_every_format(learned, tmp_path):
    file, flags = learned[1] / "test.jsonl", ("--alternatives=3", "--scores", "--check")
    flags += ("--max-overlap=1",)
    records = predict(learned[0], file, *flags)
    for record, article in zip(records, SHORT, strict=True):
        for field, listed in record["alternatives"].items():
            scores = [each["score"] for each in listed]
            assert len(listed) == 3 and scores == sorted(scores, reverse=True)
            assert (listed[0]["text"], scores[0]) == (article[field], record["scores"][field])
        assert record["unsupported"] == {"summary": [], "title": []}
    for name in ("out.jsonl", "out.csv", "out.parquet"):
        predict(learned[0], file, *flags, f"--output={tmp_path / name}")
        back = read_articles(tmp_path / name, require_body=False)
        assert [each.title for each in back] == [each["title"] for each in SHORT]
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as table:
        for rows in (
            csv.DictReader(table),
            pyarrow.parquet.read_table(tmp_path / name).to_pylist(),
        ):
            assert [json.loads(row["scores"]) for row in rows] == [x["scores"] for x in records]


def test_alternatives_differ_in_their_words_and_the_first_stays(predictor):
    def overlaps(texts):
        pairs = itertools.combinations([set(words(x.lower(), "en")) for x in texts], 2)
        return [len(a & b) / min(len(a), len(b)) for a, b in pairs]

    beams = summaries(predictor, alternatives=3, max_overlap=1)
    varied = summaries(predictor, alternatives=3, max_overlap=0.4)
    assert [texts[0] for texts in varied] == [each["summary"] for each in SHORT]
    assert max(x for texts in varied for x in overlaps(texts)) <= 0.4
    assert max(x for texts in beams for x in overlaps(texts)) > 0.4
    assert any(set(a) - set(b) for a, b in zip(varied, beams, strict=True))


@pytest.mark.parametrize("limit", [{}, {"max_words": 1}])
def test_both_engines_fan_out_alike(engines, limit):
    def openings(predictor):
        how = Decoding(alternatives=2, **limit)
        request = predictor._writer.order(ARTICLES[0], (), "en", {"summary": how}).request
        ((found,),) = predictor._scheduler.generate([fanned_out(request)])
        return {each.tokens[0]: each.score for each in found}

    run, export = map(openings, engines.values())
    shared = run.keys() & export.keys()
    assert len(shared) >= 4
    differences = [export[token] - run[token] for token in shared]
    assert np.median(np.abs(differences)) < 0.02


def test_both_engines_score_a_text_that_a_limit_ended_alike(engines):
    decoding = {"summary": {"max_words": 1}}
    run, export = (
        next(each.predict(ARTICLES, ["summary"], decoding=decoding, scores=True))
        for each in engines.values()
    )
    assert run.summary == export.summary == "Bridge"
    assert export.scores == pytest.approx(run.scores, rel=0.05)


def test_gin_sets_them_for_infer(learned, tmp_path):
    more = "--gin.title/Decoding.alternatives=2", "--gin.MIXTURE_OR_TASK_NAME=lipkey_title"
    ringkas(*on_split("infer", learned[0], tmp_path, *more))
    for line in read_lines(tmp_path / "lipkey_title-predict.jsonl"):
        best, second = line["alternatives"]
        assert best["text"] == line["prediction"] and best["score"] > second["score"]


def test_samples_depend_on_the_seed_and_the_article_alone(predictor):
    # Any hotter, and most samples run out of tokens before their sentence ends.
    hot = functools.partial(summaries, predictor, temperature=2, alternatives=3)
    first = hot(seed=1)
    assert first == hot(seed=1) == hot(ARTICLES[::-1], seed=1)[::-1] != hot(seed=2)
    assert all(len(set(texts)) > 1 for texts in first)
    for narrow in ({"top_k": 1}, {"top_p": 0.001}):
        assert hot(**narrow) == [[each["summary"]] * 3 for each in SHORT]


@given(st.floats(0.2, 5), st.integers(1, 60), st.floats(0.05, 0.99), st.integers(0, 99))
def test_temperature_top_k_and_top_p_keep_what_they_do_in_transformers(heat, top_k, top_p, seed):
    logits = np.random.default_rng(seed).normal(0, 2, (3, 50)).astype(np.float32)
    controls = Controls.of(Decoding(temperature=heat, top_k=top_k, top_p=top_p))
    ours, theirs = np.asarray(jax.jit(sampling.truncated)(logits, controls)), torch.tensor(logits)
    for warp in (
        transformers.TemperatureLogitsWarper(heat),
        transformers.TopKLogitsWarper(top_k),
        transformers.TopPLogitsWarper(top_p),
    ):
        theirs = warp(None, theirs)
    np.testing.assert_allclose(ours / ours.sum(1, keepdims=True), theirs.softmax(1), atol=1e-5)


def test_tokens_are_drawn_at_their_probabilities():
    logits = np.log(np.tile([0.6, 0.3, 0.1], (4000, 1)))
    drawn = sampling.sample_tokens(logits, Controls.of(Decoding(top_p=0.8)), 0)
    assert np.bincount(drawn, minlength=3) / 4000 == pytest.approx([2 / 3, 1 / 3, 0], abs=0.03)


@pytest.mark.parametrize("more", [{}, {"top_k": 1}], ids=["search", "sampling"])
def test_a_limit_is_exact_and_never_splits_a_word(predictor, more):
    whole = SHORT[0]["summary"]
    within = functools.partial(summaries, predictor, ARTICLES[:1], **more)
    assert within(max_chars=len(whole)) == within(max_words=2) == [[whole]]
    assert within(max_words=1) == [["Bridge"]]
    for most in range(1, len(whole)):
        ((text,),) = within(max_chars=most)
        assert len(text) <= most and not (text not in ("", "Bridge") and whole.startswith(text))


def test_a_real_models_limited_titles_end_with_whole_words():
    articles = [each for each in sample_articles("test") if each.language == "en"][:4]
    checkpoint = Model(FLAN).open()
    decoding = {"title": {"max_chars": 30}}
    checkpoint.spec = checkpoint.spec.with_lengths({"inputs": 64, "targets": 16})
    predictor = Predictor(checkpoint, decoding=decoding, hardware=Hardware("float32"))
    found = predictor.predict(articles, ["title"])
    for article, title in zip(articles, (each.title for each in found), strict=True):
        assert 10 < len(title) <= 30
        last = words(title.lower(), "en")[-1]
        assert last in words(article.article.lower(), "en") or is_common_word(last, "en")


@pytest.mark.parametrize("name", ["bytes", FLAN, "google-bert/bert-base-multilingual-uncased"])
def test_the_token_table_never_counts_a_text_short(name):
    vocabulary = load_vocabulary(name)
    table = token_table(vocabulary, vocabulary.size)
    for text in ("Rain shut the bridge, 3.5 km on.", "L'été à Saint-Étienne", "东京 大雨 Привет"):
        ids = [i for i in vocabulary.encode(text) if i != vocabulary.unknown_id]
        written = " ".join(vocabulary.decode(ids).split())
        characters, count = table.sizes[ids].sum(0) + np.array([0, 1]) - table.after_space[ids[0]]
        assert len(written) <= characters <= len(written) + 6
        assert Decoding(max_words=int(count)).allows(written)


def test_grounded_prefers_the_best_alternative_with_no_unsupported_name():
    article, choices = Article("1", "fr", "La grippe frappe Lyon."), Choices({"title": Decoding()})
    texts = ["Coronavirus : Lyon touchée", "La grippe à Lyon", "La grippe"]

    def title(texts, **more):
        written = {"title": [Alternative(text, -1.0) for text in texts]}
        return Choices(choices.decoding, **more).prediction(article, "fr", written, [])

    assert title(texts, check=True).unsupported == {"title": ("Coronavirus",)}
    assert title(texts, grounded=True).title == texts[1]
    assert title([texts[0], "La grippe à Paris", ""], grounded=True).title == texts[0]
    assert Choices(choices.decoding, grounded=True).search("title").alternatives == 4


@pytest.mark.parametrize(
    ("decoding", "said"),
    [
        ({"title": {"top_q": 1}}, "Unknown decoding setting 'top_q'"),
        ({"title": {"top_p": 1.5}}, "top_p must be a number from"),
        ({"title": {"temperature": 0}}, "temperature must be"),
        ({"title": {"max_chars": "70"}}, "max_chars must be a whole number"),
        ({"title": {"alternatives": None}}, "alternatives must be"),
        ({"max_chars": 70}, "decoding must be like"),
    ],
)
def test_a_wrong_setting_is_a_users_error(learned, decoding, said):
    with pytest.raises(UserError, match=said):
        Predictor(learned[0], decoding=decoding)


def test_a_wrong_limit_flag_is_refused(learned):
    command = "predict", learned[0], learned[1] / "test.jsonl"
    assert "FIELD=N" in refusal(*command, "--max-chars=70")
    assert "Did you mean 'title'" in refusal(*command, "--max-words=titel=7")


def test_after_a_warm_up_nothing_is_compiled(learned, monkeypatch):
    monkeypatch.setattr(CpuBackend, "decode_streams", lambda self, slots: min(2, slots))
    predictor = Predictor(learned[0], hardware=Hardware("float32", decode_batch_size=8))
    predictor.warm_up()
    events = collections.Counter()

    def count(name, *_, **__):
        events[name] += 1

    jax.monitoring.register_event_duration_secs_listener(count)
    try:
        for number in (1, 2, 3, 7, 40):
            articles = [Article("", "en", "Rain. " * (1 + 5 * i)) for i in range(number)]
            fields = ["title"] if number < 3 else None
            assert len(list(predictor.predict(articles, fields))) == number
        assert not events
        jax.jit(lambda x: x + 1)(0)
        assert events
    finally:
        jax.monitoring.unregister_event_duration_listener(count)
