"""Second searches: with a ban on repeats for a text that loops, or for more varied texts."""

import dataclasses
from collections.abc import Sequence

from ringkas.decoding.generator import NOTHING, Generate, Hypothesis, Request
from ringkas.decoding.loops import Loops
from ringkas.spec.decoding import MOST_BEAMS
from ringkas.text import words
from ringkas.vocabulary.base import SEPARATOR, Vocabulary

_SHORTEST_BAN = 3
_OPENINGS = 3  # For each alternative, as many of them lead to the same words.
_LIST_OPENINGS = 10  # At least, for phrases to rank.
_BETWEEN = f" {SEPARATOR} "  # Decoded keyphrases.
_ANY_LANGUAGE = "en"  # ICU finds the words of every script.


def with_ban(request: Request, vocabulary: Vocabulary) -> Request:
    """Returns a request for one target with a ban on repeating about two words' tokens."""
    source_words = words(vocabulary.decode(request.source), _ANY_LANGUAGE)
    size = max(_SHORTEST_BAN, round(2 * len(request.source) / max(len(source_words), 1)))
    (target,) = request.targets
    how = dataclasses.replace(target.decoding, no_repeat_ngram=size)
    return request._replace(targets=[target._replace(decoding=how)])


def fanned_out(request: Request) -> Request:
    """Returns a request for one target's likeliest text after each of its likeliest openings.

    Beams share all but their last words, so they seldom hold another way to say it.
    """
    (target,) = request.targets
    count = _OPENINGS * target.decoding.alternatives
    if top := target.decoding.top:
        count = max(count, top, _LIST_OPENINGS)
    how = dataclasses.replace(target.decoding, alternatives=min(count, MOST_BEAMS), top_k=1)
    return request._replace(targets=[target._replace(decoding=how, fans_out=True)])


def generate_without_loops(
    generate: Generate, requests: Sequence[Request], vocabulary: Vocabulary
) -> list[list[Hypothesis]]:
    """Answers a user's own task, whose requests have one target each and no article.

    Its metrics take token ids, so a text that is over a limit is dropped and not shortened.
    """

    def choose(request: Request, beams: Sequence[Hypothesis]) -> list[Hypothesis]:
        how = request.targets[0].decoding
        if how.is_limited:
            beams = [x for x in beams if how.allows(vocabulary.decode(x.tokens).split(_BETWEEN))]
        return list(beams[: how.alternatives]) or [NOTHING]

    def loops(request: Request, found: Hypothesis) -> bool:
        if request.targets[0].decoding.no_repeat_ngram is not None:
            return False
        source = Loops(vocabulary.decode(request.source), _ANY_LANGUAGE)
        return source.start(vocabulary.decode(found.tokens), is_prose=True) is not None

    pairs = zip(requests, generate(requests), strict=True)
    results = [choose(request, beams) for request, (beams,) in pairs]
    looping = [i for i, request in enumerate(requests) if loops(request, results[i][0])]
    again = generate([with_ban(requests[i], vocabulary) for i in looping])
    for index, (beams,) in zip(looping, again, strict=True):
        results[index] = choose(requests[index], beams)
    return results
