"""What every engine owes to the `Generator` protocol, and what the JAX one adds for a server."""

import itertools

import pytest

from ringkas.checkpoints.weights import open_weights
from ringkas.corpus import Article
from ringkas.decoding.generator import Request, Target, engine_for
from ringkas.decoding.scheduler import Scheduler
from ringkas.spec.decoding import Decoding
from ringkas.tasks.structured import decode_text, encode_source
from ringkas.vocabulary.base import ByteVocabulary
from tests.made import SHORT

BYTES = ByteVocabulary()


def request(number, *fields):
    source = encode_source(Article("", "en", SHORT[number]["article"]), (), BYTES, 64)
    return Request(
        source.ids, [Target(x, BYTES.target_prefix(x, "en"), Decoding()) for x in fields]
    )


def opened(path, **hardware):
    weights = open_weights(path)
    return engine_for(weights).open(weights, {"decode_batch_size": 4, **hardware}, ())


def best_texts(generator, count):
    """By ticket, in the order in which they finish."""
    found = {}
    while len(found) < count:
        found |= generator.results()
    return {
        ticket: [decode_text(beams[0].tokens, BYTES) for beams in result]
        for ticket, result in found.items()
    }


@pytest.fixture(scope="module")
def warm(learned):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ringkas.decoding.engine._WARM_TURN", 4)  # These texts have a dozen tokens.
        engine = opened(learned[0], dtype="float32")
        for batch in engine.warm_up([request(0, "summary", "title")]):
            Scheduler(engine).generate(batch)
        yield engine


@pytest.fixture(scope="module", params=["jax", "ctranslate2"])
def generator(request, warm, int8):
    return warm if request.param == "jax" else opened(int8)


def test_requests_for_other_fields_join_those_under_way(generator):
    expected, early = {}, {}
    for index, article in enumerate(SHORT * 3):
        fields = [["title"], ["summary", "title"], ["summary"]][index % 3]
        (ticket,) = generator.submit([request(index % 4, *fields)])
        expected[ticket] = [article[field] for field in fields]
        early |= generator.results()
    texts = best_texts(generator, len(expected) - len(early))
    for ticket, result in early.items():
        texts[ticket] = [decode_text(beams[0].tokens, BYTES) for beams in result]
    assert texts == expected
    assert generator.results() == {}


def test_a_result_has_every_beam_best_first(generator):
    ((beams,),) = Scheduler(generator).generate([request(0, "summary")])
    scores = [each.score for each in beams]
    assert len(scores) == Decoding().beam_size and scores == sorted(scores, reverse=True)


def test_a_cancelled_request_has_no_result_whether_queued_or_under_way(generator):
    tickets = generator.submit([request(i % 4, "summary") for i in range(40)])
    early = generator.results()
    generator.cancel(tickets[:-1])
    assert best_texts(generator, 1) == {tickets[-1]: [SHORT[3]["summary"]]}
    assert len(early) < 39 and generator.results() == {}


def test_a_kind_of_request_does_not_wait_until_anothers_queue_is_empty(generator):
    many = generator.submit([request(i % 4, "summary") for i in range(80)])
    (one,) = generator.submit([request(0, "title")])
    finished = {}
    while one not in finished:
        finished |= generator.results()
    generator.cancel(many)
    assert len(finished) < 40


def turns_until_done(generator, ticket):
    return next(turn for turn in itertools.count(1) if ticket in generator.results())


def test_a_request_takes_a_free_slot_at_once_and_so_does_one_that_is_cancelled(warm):
    def turns_beside(others, cancelled=0):
        """The turns of a request that comes when the others have their slots, and have begun."""
        tickets = warm.submit([request(1, "summary")] * others)
        for _ in range(others + 1):
            assert warm.results() == {}
        warm.cancel(tickets[:cancelled])
        (ticket,) = warm.submit([request(0, "summary")])
        turns = turns_until_done(warm, ticket)
        warm.cancel(tickets)
        return turns

    with_room = turns_beside(2)
    assert turns_beside(3) == turns_beside(4, cancelled=1) == with_room < turns_beside(4)
