import pytest

from ringkas.extract import extract
from tests.commands import ringkas
from tests.made import sample_articles


@pytest.fixture(scope="session")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "tagger"
    extract([], "tagger", fit=sample_articles("train"), save=folder)
    return str(folder)


@pytest.fixture(scope="session")
def int8(learned, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "int8"
    ringkas("export", learned[0], folder, "--format", "ctranslate2")
    return str(folder)
