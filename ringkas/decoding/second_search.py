"""A second search, with a ban on repeated tokens, for a text that loops when it is free."""

import dataclasses
from collections.abc import Callable, Sequence

from ringkas.decoding.loops import Loops
from ringkas.decoding.settings import Hypothesis, Request, Targets
from ringkas.text import words
from ringkas.vocabulary.base import Vocabulary

Generate = Callable[[Sequence[Request]], list[Targets]]
_SHORTEST_BAN = 3
_ANY_LANGUAGE = "en"  # ICU finds the words of every script.


def with_ban(request: Request, vocabulary: Vocabulary) -> Request:
    """Returns the request with a ban on repeating about two words' worth of tokens."""
    source_words = words(vocabulary.decode(request.source), _ANY_LANGUAGE)
    size = max(_SHORTEST_BAN, round(2 * len(request.source) / max(len(source_words), 1)))
    decodings = [dataclasses.replace(how, no_repeat_ngram=size) for how in request.decodings]
    return request._replace(decodings=decodings)


def generate_without_loops(
    generate: Generate, requests: Sequence[Request], vocabulary: Vocabulary
) -> list[list[Hypothesis]]:
    """Answers a user's own task, whose requests have one target each and no article."""

    def loops(request: Request, found: Hypothesis) -> bool:
        if request.decodings[0].no_repeat_ngram is not None:
            return False
        source = Loops(vocabulary.decode(request.source), _ANY_LANGUAGE)
        return source.start(vocabulary.decode(found.tokens), is_prose=True) is not None

    results = [found for (found,) in generate(requests)]
    looping = [i for i, request in enumerate(requests) if loops(request, results[i][0])]
    again = generate([with_ban(requests[i], vocabulary) for i in looping]) if looping else []
    for index, (found,) in zip(looping, again, strict=True):
        results[index] = found
    return results
