from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from ringkas.corpus import read_articles
from ringkas.errors import UserError
from ringkas.metrics import rouge, rouge_tokens, score_by_language
from ringkas.text import LANGUAGES

ASCII = st.text("abAB12 .,'-_:/\n", max_size=40)


@given(ASCII, ASCII)
def test_ascii_text_scores_as_with_rouge_scores_own_tokeniser(reference, prediction):
    theirs = RougeScorer(["rouge1", "rouge2", "rougeL"]).score(reference, prediction)
    assert rouge(reference, prediction, "en") == {k: v.fmeasure for k, v in theirs.items()}


def test_words_with_vowel_signs_count_whole():
    # 2 words of 4 and of 3 are shared, and 1 pair of 3 and of 2.
    scores = rouge("नेपाल सरकारले बजेट ल्यायो।", "नेपाल सरकारले भन्यो।", "ne")
    assert scores == pytest.approx({"rouge1": 4 / 7, "rouge2": 2 / 5, "rougeL": 4 / 7})


@pytest.mark.parametrize("language", ["zh", "jp"])
def test_chinese_and_japanese_count_characters(language):
    assert rouge_tokens("東京、5G。", language) == ["東", "京", "5", "g"]


def test_stemming_is_an_option():
    assert rouge("floods", "flooding", "en")["rouge1"] == 0
    assert rouge("floods", "flooding", "en", stem=True)["rouge1"] == 1


def test_two_long_texts_are_refused_but_one_is_not():
    long = "a " * 6000
    assert rouge("a", long, "en")["rouge1"] == pytest.approx(2 / 6001)
    with pytest.raises(UserError, match="too long for ROUGE-L"):
        rouge(long, long, "en")


@pytest.mark.parametrize("ids", ["-1", pytest.param("", marks=pytest.mark.large)])
def test_identical_text_scores_100_in_all_languages(shared, ids):
    udhr = (a for a in read_articles(shared / "corpora/udhr/udhr.jsonl") if a.id.endswith(ids))
    articles = [replace(a, summary=a.article, title=None, keyphrases=None) for a in udhr]
    rows = score_by_language(articles, articles)
    assert set(rows) == set(LANGUAGES)
    assert {score for row in rows.values() for score in row.values()} == {100}
