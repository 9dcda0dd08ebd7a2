"""What holds for each method in the table, so that a new one is tested by adding its line."""

import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import Article
from ringkas.extract.methods import METHODS
from ringkas.text import LANGUAGES, normal_form, stop_words, word_spans, words
from ringkas.text.morphology import lemma
from tests.made import sample_articles

SUMMARIES = ["lead", "oracle"]
PHRASES = [name for name in METHODS if name not in SUMMARIES]
READERS = [name for name in PHRASES if name != "frequent"]  # It never looks at the text.
VERBATIM = [name for name in READERS if name != "tagger"]

PIECES = [
    "flood",
    "River",
    "the",
    "of",
    "UN",
    "3",
    "a",
    "बाढ़",
    "洪水",
    "バス",
    "😀",
    "\u200d",
    "\u0301",
]
GAPS = [" ", " ", "-", ". ", ", ", "\n", "'", ""]
messy_texts = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(GAPS)), max_size=25).map(
    lambda pairs: "".join(piece + gap for piece, gap in pairs)
) | st.text(max_size=30)


def whole_word_spans(phrase, text, language):
    """Where the text spells the phrase from the start of one word to the end of another."""
    spans = word_spans(text, language)
    ends = {end for _, end in spans}
    return [
        (start, start + len(phrase))
        for start, _ in spans
        if text.startswith(phrase, start) and start + len(phrase) in ends
    ]


@pytest.mark.parametrize("method", READERS)
@pytest.mark.parametrize("text", ["", " \n\t", "?!… — 😀", "\u200b"])
def test_a_text_without_words_has_no_phrases(extractors, method, text):
    for language in ("en", "id", "zh", "hi"):
        assert extractors[method](Article("1", language, text), 10) == []


@pytest.mark.parametrize("method", READERS)
def test_a_text_of_stop_words_has_no_phrases(extractors, method):
    for language in LANGUAGES:
        whole = [word for word in sorted(stop_words(language)) if words(word, language) == [word]]
        article = Article("1", language, " ".join(whole[:30]))
        assert whole and extractors[method](article, 10) == []


@pytest.mark.parametrize("method", READERS)
@pytest.mark.parametrize(("language", "word"), [("en", "Flood"), ("hi", "बाढ़"), ("zh", "洪水")])
def test_a_text_of_one_word_gives_that_word_and_few_others(extractors, method, language, word):
    phrases = extractors[method](Article("1", language, word), 10)
    assert word in phrases
    assert len(phrases) <= (3 if method == "tagger" else 1)


@pytest.mark.parametrize("method", SUMMARIES)
@pytest.mark.parametrize("text", ["", "Flood", "of the"])
def test_a_tiny_text_is_its_own_summary(method, text):
    unfitted = METHODS[method]().extractor()
    assert unfitted(Article("1", "en", text, summary="flood of the year"), 1) == text


@pytest.mark.parametrize("method", METHODS)
def test_another_article_in_between_changes_nothing(extractors, method):
    first, second = [article for article in sample_articles("test") if article.language == "en"][:2]
    before, _, after = (extractors[method](article, 10) for article in (first, second, first))
    assert before and before == after


@pytest.mark.parametrize("method", PHRASES)
def test_a_shorter_list_is_the_start_of_a_longer_one(extractors, method):
    for article in sample_articles("dev"):
        long = extractors[method](article, 8)
        assert len({normal_form(phrase) for phrase in long}) == 8
        assert extractors[method](article, 3) == long[:3]


@pytest.mark.parametrize("method", VERBATIM)
def test_phrases_are_whole_words_as_the_text_spells_them_in_all_languages(udhr, extractors, method):
    articles = [replace(one, title=None) for one in udhr if one.id.endswith(("-0", "-25", "-26"))]
    assert {article.language for article in articles} == set(LANGUAGES)
    for article in articles:
        text, language, phrases = article.article, article.language, extractors[method](article, 10)
        assert len(phrases) >= 5, article.id
        for phrase in phrases:
            spans = whole_word_spans(phrase, text, language)
            # Unicode's categories check our own tokeniser: a vowel sign belongs to its word.
            inside = "M" if language in ("zh", "ja") else "LM"
            assert any(
                unicodedata.category(f"{text} "[end])[0] not in inside
                and unicodedata.category(f" {text}"[start])[0] not in inside.replace("M", "")
                and unicodedata.category(text[start])[0] != "M"
                for start, end in spans
            ), (article.id, phrase)


def test_the_taggers_new_phrases_are_whole_words_in_all_languages(udhr, extractors):
    known = {tag for article in sample_articles("train") for tag in article.keyphrases}
    for article in (replace(one, title=None) for one in udhr if one.id.endswith("-26")):
        new = set(extractors["tagger"](article, 15)) - known
        assert new, article.id
        if article.language == "ru":  # Its phrases come in their base forms.
            in_text = {lemma(word, "ru") for word in words(article.article, "ru")}
            assert all(lemma(words(phrase, "ru")[-1], "ru") in in_text for phrase in new)
            continue
        assert all(whole_word_spans(phrase, article.article, article.language) for phrase in new)


@pytest.mark.parametrize("method", READERS)
@pytest.mark.parametrize(
    ("language", "text", "topic"),
    [
        (
            "zh",
            "今年夏天的洪水淹没了南方的村庄，政府正在调查洪水的原因，专家说洪水和气候有关。",
            "洪水",
        ),
        (
            "ja",
            "東京で地震がありました。地震のあとで電車が止まり、政府は地震の被害を調べています。",
            "地震",
        ),
    ],
)
def test_unspaced_text_gives_words_and_not_clauses(extractors, method, language, text, topic):
    phrases = extractors[method](Article("1", language, text), 15)
    stated = [phrase for phrase in phrases if phrase in text]
    assert any(topic in phrase for phrase in stated)
    assert not any(mark in phrase for phrase in stated for mark in "，。、")
    assert min(map(len, stated)) <= 2 and max(map(len, stated)) <= 10


@given(body=messy_texts, title=st.none() | messy_texts, language=st.sampled_from(LANGUAGES))
def test_any_text_gives_distinct_phrases_of_its_own_words(extractors, body, title, language):
    article = Article("1", language, body, title)
    for method in READERS:
        phrases = extractors[method](article, 5)
        assert len({normal_form(phrase) for phrase in phrases}) == len(phrases) <= 5
        for phrase in phrases if method in VERBATIM else ():
            assert any(whole_word_spans(phrase, text, language) for text in (body, title or ""))


@pytest.mark.parametrize("method", VERBATIM)
def test_no_phrase_crosses_punctuation_or_the_end_of_the_title(extractors, method):
    article = Article("1", "en", "River, dam; bridge (town) road. Harbour", title="Flood")
    expected = {"Flood", "River", "dam", "bridge", "town", "road", "Harbour"}
    assert set(extractors[method](article, 20)) == expected


@pytest.mark.parametrize("method", VERBATIM)
def test_a_hyphenated_word_stays_whole(extractors, method):
    article = Article("1", "en", "COVID-19. The state-of-the-art.")
    assert set(extractors[method](article, 10)) == {"COVID-19", "state-of-the-art"}


@pytest.mark.parametrize("method", VERBATIM)
@pytest.mark.parametrize("unit", ["x", "river-", "river "])
def test_an_endless_run_gives_no_endless_phrase(extractors, method, unit):
    phrases = extractors[method](Article("1", "en", f"Flood. {unit * 2000}"), 10)
    assert "Flood" in phrases
    assert max(map(len, phrases)) < 40
