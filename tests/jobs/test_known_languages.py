import pytest

from ringkas.jobs.data import Data
from ringkas.jobs.known_languages import warn_of_unknown_languages
from ringkas.jobs.survey import Survey
from ringkas.vocabulary.pretrained import load_vocabulary
from tests.made import SAMPLE

FLAN, MBERT = "google/flan-t5-small", "google-bert/bert-base-multilingual-uncased"


@pytest.mark.parametrize(
    ("name", "vocabulary", "warns"),
    [
        (FLAN, FLAN, True),
        ("a-copy", FLAN, True),
        ("a-copy", MBERT, False),
        ("a-run", "bytes", False),
    ],
)
def test_a_model_that_lacks_one_of_the_corpus_languages_names_one_that_has_it(
    name, vocabulary, warns, caplog
):
    survey = Survey.of(Data("lipkey_title", str(SAMPLE)))
    warn_of_unknown_languages(name, load_vocabulary(vocabulary), survey)
    assert ("know Indonesian, so" in caplog.text and "xlm_roberta_base" in caplog.text) == warns
    assert "English" not in caplog.text
