"""What stands between a search and a prediction, with an engine that answers from a script."""

from dataclasses import replace

import pytest

from ringkas.corpus import Article
from ringkas.decoding.generator import Hypothesis, Request, Target
from ringkas.decoding.second_search import generate_without_loops
from ringkas.eval.writer import Writer
from ringkas.spec.decoding import OTHER, Decoding
from ringkas.spec.model import ModelSpec
from ringkas.tasks.formats import Format
from ringkas.tasks.structured import encode_field
from ringkas.vocabulary.extension import extend
from ringkas.vocabulary.pretrained import load_vocabulary

BODY = "The port made $1,250,900 last year, the harbour master said."
LOOP = "It made $1,250,900 and it made $1,250,900 and it made $1,250,900."
RUN = ModelSpec({}, lengths={"inputs": 32}, languages=["en"], scripts=["Latin"])


class Cut(str):
    """A text that ran out of tokens."""


@pytest.fixture(scope="module")
def vocabulary():
    return load_vocabulary("google/flan-t5-small")


class Script:
    """Answers its first search with the beams `free`, and its second with `banned`."""

    def __init__(self, vocabulary, free, banned=()):
        self.vocabulary, self.answers, self.requests = vocabulary, [free, banned], []

    def __call__(self, requests):
        self.requests += requests
        answers = [self.answers.pop(0) for _ in requests]
        return [[[self.beam(x, -1 - rank) for rank, x in enumerate(each)]] for each in answers]

    def beam(self, text, score):
        end = [] if isinstance(text, Cut) else [self.vocabulary.end_id]
        return Hypothesis(encode_field(text.split(";"), self.vocabulary) + end, score)


def write(script, field="summary", body=BODY, language="en", run=RUN, **settings):
    writer = Writer(run, script.vocabulary, Format())
    order = writer.order(Article("1", language, body), (), language, {field: Decoding(**settings)})
    (written,) = writer.write(script, [order])
    return [each.text for each in written.texts[field]], written.notes


def test_a_text_without_a_loop_is_searched_for_once_and_freely(vocabulary):
    script = Script(vocabulary, ["From $1,273,400 to $1,273,900.", "Other."])
    assert write(script) == (["From $1,273,400 to $1,273,900."], [])
    assert [each.targets[0].decoding.no_repeat_ngram for each in script.requests] == [None]


def test_a_beam_that_loops_gives_way_to_the_next(vocabulary):
    assert write(Script(vocabulary, [LOOP, "It made money."])) == (["It made money."], [])


def test_a_title_that_says_its_subject_twice_gives_way_only_to_a_rival(vocabulary):
    body, echo = "The sea port grew. The sea port paid.", "Sea Port for Sea Port"
    assert write(Script(vocabulary, [echo, "Sea Port Grows"]), "title", body)[0] == [
        "Sea Port Grows"
    ]
    assert write(Script(vocabulary, [echo], ["Sea Port"]), "title", body)[0] == ["Sea Port"]
    unlikely = Script(vocabulary, [echo, f"{echo}!", "Sea Pot"], [f"{echo}?", echo, "Sea Pot"])
    assert write(unlikely, "title", body)[0] == [echo]
    twice = Script(vocabulary, [echo, "Sea Port Grows"])
    assert write(twice, "title", "One sea port was swapped for a sea port.")[0] == [echo]


def test_the_second_search_may_not_dodge_its_ban_by_changing_a_figure(vocabulary):
    script = Script(vocabulary, [LOOP], ["It made $1,250,900, or $1,292,900.", "It made money."])
    assert write(script) == (["It made money."], [])
    assert script.requests[1].targets[0].decoding.no_repeat_ngram >= 3


def test_a_text_that_loops_in_both_searches_ends_before_its_loop(vocabulary):
    texts, (note,) = write(Script(vocabulary, [f"Trade grew. {LOOP}"], [LOOP]))
    assert texts == ["Trade grew."] and "began to repeat itself" in note


@pytest.mark.parametrize("size", [0, 30])
def test_a_ban_that_the_user_sets_is_the_only_one(vocabulary, size):
    script = Script(vocabulary, [LOOP])
    assert write(script, no_repeat_ngram=size) == ([LOOP], [])
    assert [each.targets[0].decoding.no_repeat_ngram for each in script.requests] == [size]


def test_a_users_task_is_searched_again_if_it_loops(vocabulary):
    request = Request(vocabulary.encode(BODY), [Target(OTHER, [], Decoding())])
    script = Script(vocabulary, [LOOP], ["It made money."])
    ((best,),) = generate_without_loops(script, [request], vocabulary)
    assert vocabulary.decode(best.tokens) == "It made money."


def test_a_users_task_gets_only_the_alternatives_that_keep_its_limit(vocabulary):
    def texts(**settings):
        request = Request(vocabulary.encode(BODY), [Target(OTHER, [], Decoding(**settings))])
        script = Script(vocabulary, ["It made some money.", "It made money.", "It paid.", "Good."])
        (found,) = generate_without_loops(script, [request], vocabulary)
        return [vocabulary.decode(each.tokens) for each in found]

    assert texts(max_words=3, alternatives=2) == ["It made money.", "It paid."]
    assert texts(max_chars=2) == [""]


def test_keyphrases_may_share_words_but_none_is_listed_twice(vocabulary):
    script = Script(vocabulary, ["deep sea port;sea port;Sea Port;trade"])
    assert write(script, "keyphrases")[0] == [("deep sea port", "sea port", "trade")]


def test_a_rival_beam_fills_the_place_of_a_repeated_keyphrase():
    beams = ["port;port;port", "ports;trade", "port;trabe"]  # The last is far less likely.
    script = Script(load_vocabulary("bytes"), beams)
    assert write(script, "keyphrases")[0] == [("port", "trade")]


@pytest.mark.parametrize(
    ("field", "cut", "whole"),
    [
        ("summary", "Trade grew. The port ma", "Trade grew."),
        ("title", "Port makes rec", "Port makes"),
        ("keyphrases", "port;harbour mas", ("port",)),
    ],
)
def test_a_text_that_ran_out_of_tokens_ends_whole_and_says_so(vocabulary, field, cut, whole):
    texts, (note,) = write(Script(vocabulary, [Cut(cut)]), field)
    assert texts == [whole] and "was ended early" in note


def test_a_summary_with_no_whole_sentence_gives_way_or_is_empty(vocabulary):
    assert write(Script(vocabulary, [Cut("The port ma"), "Trade grew."]))[0] == ["Trade grew."]
    texts, (note,) = write(Script(vocabulary, [Cut("The port ma")]))
    assert texts == [""] and note.startswith("The summary is empty")


def test_the_unknown_token_is_written_only_where_the_article_can_fill_it(vocabulary):
    plain, accented = Script(vocabulary, ["Deal"]), Script(vocabulary, ["Iñaki Peña signs"])
    write(plain, "title")
    assert write(accented, "title", "Iñaki Peña signed a deal.")[0] == ["Iñaki Peña signs"]
    assert [x.requests[0].allows_unknown for x in (plain, accented)] == [False, True]


def test_a_letter_that_was_added_but_hardly_learned_is_put_back(vocabulary):
    extension = extend(vocabulary, ["São João"])
    run = replace(RUN, added_characters=extension.readings)
    script = Script(extension.vocabulary, ["Joao visits São Paulo"])
    texts, _ = write(script, "title", "João went to São Paulo.", run=run)
    assert texts == ["João visits São Paulo"]


def test_a_limit_holds_after_a_letter_is_put_back(vocabulary):
    script = Script(vocabulary, ["Deal suits Muoz"])
    assert write(script, "title", "Ana Muñoz signed.", max_chars=15)[0] == ["Deal suits"]


def test_the_best_beam_that_fits_comes_before_those_that_were_shortened(vocabulary):
    script = Script(vocabulary, ["Port makes record profit", "Port grows"])
    found = write(script, "title", max_chars=12, alternatives=2)
    assert found == (["Port grows", "Port makes"], [])


def test_a_far_less_likely_beam_does_not_win_by_fitting(vocabulary):
    script = Script(vocabulary, ["Port makes record profit", "Port makes record profits", "Pot"])
    assert write(script, "title", max_chars=12)[0] == ["Port makes"]


@pytest.mark.parametrize(
    ("field", "long", "limit", "short"),
    [
        ("summary", "Trade grew. The port made money.", {"max_chars": 25}, "Trade grew."),
        ("summary", "Trade grew fast last year.", {"max_words": 2}, "Trade grew"),
        ("title", "Record year for the port", {"max_chars": 20}, "Record year"),
        ("keyphrases", "port;trade;harbour master", {"max_chars": 20}, ("port", "trade")),
    ],
)
def test_a_text_over_its_limit_keeps_its_whole_parts_and_says_so(
    vocabulary, field, long, limit, short
):
    texts, (note,) = write(Script(vocabulary, [long]), field, **limit)
    assert texts == [short] and note.endswith("was ended early, as it reached its limit.")


@pytest.mark.parametrize("beams", [["Harbour grows"], [Cut("Harbour grows fa")], []])
def test_a_field_is_empty_if_no_word_fits(vocabulary, beams):
    found = write(Script(vocabulary, beams), "title", max_chars=3)
    assert found == ([""], ["The title is empty, as nothing fits its limit."])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (" \n", "no text"),
        ("Breaking news!", "too few words"),
        ("1 2 3 4 ... --", "too few words"),
        ("भारी बारिश के कारण BBC पुल बंद कर दिया गया।", "cannot read the Devanagari script"),
        ("Сильный дождь закрыл старый мост.", "cannot read the Cyrillic script"),
    ],
)
@pytest.mark.parametrize("scripts", [["Latin"], []], ids=["new run", "older run"])
def test_there_is_no_answer_without_a_readable_article(vocabulary, body, reason, scripts):
    script, run = Script(vocabulary, []), replace(RUN, scripts=scripts)
    texts, (note,) = write(script, body=body, run=run)
    assert texts == [""] and reason in note and not script.requests


def test_a_note_counts_the_words_that_were_read(vocabulary):
    # Each word is a token, and the marker and the end token leave room for 30.
    assert write(Script(vocabulary, ["A."]), body="rain " * 30)[1] == []
    assert write(Script(vocabulary, ["A."]), body="rain " * 1200)[1] == [
        "Only the first 30 of the article's 1,200 words were read."
    ]


def test_a_note_names_a_language_that_was_not_trained_on(vocabulary):
    texts, (note,) = write(Script(vocabulary, ["Naik."]), body="Harga cabai naik.", language="id")
    assert texts == ["Naik."] and "Indonesian, is not among those" in note and "English" in note
