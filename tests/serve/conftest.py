import pytest

from ringkas.extract import extract
from tests.made import sample_articles


@pytest.fixture(scope="session")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "tagger"
    extract([], "tagger", fit=sample_articles("train"), save=folder)
    return str(folder)
