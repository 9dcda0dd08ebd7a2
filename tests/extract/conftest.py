from functools import partial

import pytest

from ringkas.corpus import read_articles
from ringkas.extract.methods import METHODS
from tests.made import count_letters, sample_articles


@pytest.fixture(scope="session")
def extractors():
    """Every method as a function of an article and a count, fitted on the sample if need be."""
    training = sample_articles("train")
    return {
        name: partial(method.embeds, count_letters, 0.3)
        if method.embeds
        else method.ready or method.fit(training)
        for name, method in METHODS.items()
    }


@pytest.fixture(scope="session")
def udhr(shared):
    return list(read_articles(shared / "corpora/udhr/udhr.jsonl"))
