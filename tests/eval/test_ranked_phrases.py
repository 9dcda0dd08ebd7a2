"""Keyphrases that are ranked from all the beams."""

import csv
import json

import pytest

from ringkas.corpus import Article
from ringkas.eval.writer import Writer
from ringkas.spec.decoding import Decoding
from ringkas.tasks.formats import Format
from ringkas.vocabulary.pretrained import load_vocabulary
from tests.commands import refusal, ringkas
from tests.eval.test_writer import BODY, RUN, Script
from tests.made import SHORT, write_lines

BEAMS = ["port;money", "port;ships;ship"]
OTHER_OPENINGS = ["ship;port", "harbour"]


@pytest.fixture(scope="module")
def vocabulary():
    return load_vocabulary("google/flan-t5-small")


def ranked(script, field="keyphrases", **settings):
    writer = Writer(RUN, script.vocabulary, Format())
    order = writer.order(Article("1", "en", BODY), (), "en", {field: Decoding(**settings)})
    (written,) = writer.write(script, [order])
    assert not written.notes
    return written.texts[field][0]


@pytest.mark.parametrize(
    ("settings", "count"), [({"top": 10}, 4), ({"top": 3}, 3), ({"top": 3, "max_words": 2}, 2)]
)
def test_each_list_votes_once_for_a_phrase_and_less_for_a_later_one(vocabulary, settings, count):
    script = Script(vocabulary, BEAMS, OTHER_OPENINGS)
    best = ranked(script, **settings)
    assert best.text == ("port", "ships", "harbour", "money")[:count]
    votes = [1 + 1 + 0.7, 0.7 + 1, 1, 0.7]
    assert best.phrase_scores == pytest.approx([each / 4 for each in votes[:count]])
    assert [each.targets[0].fans_out for each in script.requests] == [False, True]


@pytest.mark.parametrize(
    ("top", "expected"), [(5, "port sea ship dock crane"), (20, "port sea ship dock crane fish")]
)
def test_a_phrase_with_few_votes_needs_a_long_list_or_the_best_beam(vocabulary, top, expected):
    # Of 3 lists' votes, fish has 0.7 ** 3 / 3 and crane 0.7 ** 4 / 3, both under 0.15.
    script = Script(vocabulary, ["port;sea;ship;dock;crane", "port;sea;ship;fish"], ["port"])
    assert set(ranked(script, top=top).text) == set(expected.split())


def test_a_far_less_likely_list_has_no_vote(vocabulary):
    script = Script(vocabulary, ["port", "ship", "dock", "oport"], ["port"])  # From -1 to -4.
    assert ranked(script, top=5).text == ("port", "ship", "dock")


def test_names_that_differ_in_a_symbol_stay_apart(vocabulary):
    assert ranked(Script(vocabulary, ["c++;c", "c#"]), top=5).text == ("c++", "c#", "c")


@pytest.mark.parametrize(
    ("field", "settings"), [("title", {}), ("keyphrases", {"top_k": 5, "alternatives": 2})]
)
def test_texts_and_samples_get_no_second_search(vocabulary, field, settings):
    script = Script(vocabulary, ["port", "ship"])
    best = ranked(script, field, top=5, **settings)
    assert best.text == ("port" if field == "title" else ("port", "ship"))
    assert len(script.requests) == 1


@pytest.mark.parametrize("engine", ["run", "export"])
def test_predict_ranks_and_scores_them(learned, int8, tmp_path, engine):
    model = [int8] if engine == "export" else [learned[0], "--dtype=float32"]
    unreadable = {"id": "x", "language": "en", "article": "Hm."}
    articles = write_lines(tmp_path / "in.jsonl", [unreadable, *SHORT])
    flags = "--fields=keyphrases", "--top=5", "--scores", "--output", tmp_path / "out.csv"
    ringkas("predict", model[0], articles, *model[1:], *flags)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        empty, *rows = csv.DictReader(file)
    assert empty["keyphrase_scores"] == "[]"
    for row, gold in zip(rows, SHORT, strict=True):
        phrases, scores = json.loads(row["keyphrases"]), json.loads(row["keyphrase_scores"])
        assert phrases == gold["keyphrases"]  # It is sure of them, so nothing is made up.
        assert scores == [1, 0.7][: len(phrases)]


def test_top_is_refused_without_keyphrases(int8, learned):
    command = "predict", int8, learned[1] / "test.jsonl"
    assert "--top applies to keyphrases" in refusal(*command, "--top=5", "--fields=title")
    assert "Decoding.top must be" in refusal(*command, "--top=0")
