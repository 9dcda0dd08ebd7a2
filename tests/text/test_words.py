import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.text import LANGUAGES, normal_form, stem, stop_words, word_spans, words


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "Don't pay $3.50, U.S. says", "Don't pay 3.50 U.S says"),
        ("en", "😀 a 𝒜b 😀😀 cd", "a 𝒜b cd"),
        ("en", "_under_score \ud83d half", "under score half"),
        ("id", "pertunjukan.Orasi di\xa0detik.com", "pertunjukan Orasi di detik.com"),
        ("id", "anak-anak COVID-19", "anak anak COVID 19"),
        ("fr", "L’été qu'il aime aujourd'hui\u202f!", "L été qu il aime aujourd'hui"),
        ("uk", "п'ять м’ячів", "п'ять м’ячів"),
        ("hi", "भारत ने जीता है.किसानों को।", "भारत ने जीता है किसानों को"),
        ("bn", "আমি যাই৷", "আমি যাই"),
        ("ta", "தமிழ்நாடு அரசு.", "தமிழ்நாடு அரசு"),
        ("si", "ඩොනල්ඩ් ට්\u200dරම්ප්", "ඩොනල්ඩ් ට්\u200dරම්ප්"),
        ("ur", "یہ کتاب ہے۔", "یہ کتاب ہے"),
        ("zh", "我们喜欢音乐。", "我们 喜欢 音乐"),
        ("ja", "ジョー・バイデン氏は", "ジョー バイデン 氏 は"),
    ],
)
def test_words_are_whole_in_every_script(language, text, expected):
    assert words(text, language) == expected.split(" ")


@given(st.text(), st.sampled_from(LANGUAGES))
def test_spans_are_in_order_and_start_on_a_letter_or_digit(text, language):
    position = 0
    for start, end in word_spans(text, language):
        assert position <= start < end <= len(text)
        assert text[start].isalnum()
        position = end


def test_offsets_hold_to_the_end_of_a_long_text():
    text = "😀 kata " * 50_000
    assert word_spans(text, "id") == [(at + 2, at + 6) for at in range(0, len(text), 7)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Genève", unicodedata.normalize("NFD", "GENÈVE")),
        ("Straße", "STRASSE"),
        ("లోక్\u200cసభ", "లోక్సభ"),
        ("ට්\u200dරම්ප්", "ට්රම්ප්"),
        (" new\xa0\n york ", "New York"),
        ("Côte d’Ivoire\u200e", "côte d'ivoire"),
    ],
)
def test_spellings_that_look_alike_have_one_normal_form(one, other):
    assert normal_form(one) == normal_form(other)


def test_the_normal_form_keeps_accents_and_vowel_signs():
    assert [normal_form(word) for word in ("péché", "किसानों")] == ["péché", "किसानों"]


@given(st.text())
def test_the_normal_form_is_its_own_and_that_of_the_decomposed_text(text):
    form = normal_form(text)
    assert normal_form(form) == form == normal_form(unicodedata.normalize("NFD", text))


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_language_has_stop_words_in_normal_form(language):
    listed = stop_words(language)
    assert len(listed) > 100
    assert all(word == normal_form(word) for word in listed)


@pytest.mark.parametrize(
    ("language", "stopped", "topics"),
    [
        ("English", "the of said", "uk world research"),
        ("ur", "میں سے نے", "پاکستان"),
        ("ru", "и который", "россия москва война"),
        ("id", "yang dan", "baru tengah"),
        ("es", "de la", "buenos nueva"),
        ("fr", "le de", "premier état"),
        ("uk", "і у на не", "україна"),
    ],
)
def test_function_words_are_stopped_and_topics_are_not(language, stopped, topics):
    assert stop_words(language).issuperset(stopped.split())
    assert stop_words(language).isdisjoint(topics.split())


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("en", "Networks", "network"),
        ("en", "Intel’s", "intel"),
        ("ru", "России", "Россия"),
        ("hi", "किसानों", "किसान"),
        ("es", "elecciones", "elección"),
    ],
)
def test_forms_of_a_word_share_a_stem(language, one, other):
    assert stem(one, language) == stem(other, language)


def test_indonesian_stems_are_roots_and_foreign_words_survive():
    assert [stem(word, "id") for word in ("Mengatakan", "café", "東京都")] == [
        "kata",
        "café",
        "東京都",
    ]


def test_without_a_stemmer_the_stem_is_the_normal_form():
    assert stem("Україною", "uk") == "україною"


@given(st.text(min_size=1), st.sampled_from(LANGUAGES))
def test_no_word_is_stemmed_to_nothing(word, language):
    assert bool(stem(word, language)) == bool(normal_form(word))


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0301\u200d\u0316"])
def test_a_normal_form_keeps_thirty_stacked_marks_as_sorting_more_takes_quadratic_time(marks):
    assert normal_form(f"x{marks * 5000} y") == "x" + "\u0316" * 15 + "\u0301" * 15 + " y"
