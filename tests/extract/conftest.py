import pytest

from ringkas.corpus import read_articles
from ringkas.extract.methods import METHODS
from tests.made import count_letters, sample_articles


@pytest.fixture(scope="session")
def extractors():
    """Every method as a function of an article and a count, fitted on the sample if need be."""
    given = {"fit": sample_articles("train"), "embed": count_letters, "diversity": 0.3}
    return {
        name: method(
            **{key: value for key, value in given.items() if method.takes(key)}
        ).extractor()
        for name, method in METHODS.items()
    }


@pytest.fixture(scope="session")
def tagger(extractors):
    return extractors["tagger"]


@pytest.fixture(scope="session")
def udhr(shared):
    return list(read_articles(shared / "corpora/udhr/udhr.jsonl"))
