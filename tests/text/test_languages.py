import pytest

from ringkas.corpus import read_articles
from ringkas.errors import UserError
from ringkas.text import LANGUAGES, detect_language, language_code, sentences, stop_words, words


@pytest.mark.parametrize(
    ("code", "names"),
    {
        "id": ["id", "ID", " id ", "id-ID", "id_ID", "ind", "in", "Indonesian", "bahasa Indonesia"],
        "ja": ["jp", "JP", "jpn", "日本語"],
        "uk": ["ua", "Ukrainian", "uk-UA"],
        "zh": ["zh-Hant", "zh_CN", "cmn", "chinese_simplified"],
        "bn": ["Bengali", "Bangla"],
    }.items(),
)
def test_codes_tags_and_names_give_one_code_silently(code, names, caplog):
    assert {language_code(name) for name in names} == {code}
    assert not caplog.records


def test_there_are_twenty_languages():
    assert len(set(LANGUAGES)) == 20


def test_another_language_works_with_one_notice(caplog):
    assert [language_code(name) for name in ("Finnish", "fi", "fi-FI")] == ["fi"] * 3
    assert words("Hyvää päivää!", "fi") == ["Hyvää", "päivää"]
    assert sentences("Sataa. On kylmä.", "fi") == ["Sataa.", "On kylmä."]
    assert "ja" in stop_words("fi")
    assert len(caplog.records) == 1
    assert "Finnish" in caplog.text


@pytest.mark.parametrize("name", ["", "xx", "nonsense", "und", "12", "\x1b[2J", "a-" * 5000])
def test_nonsense_is_refused_with_the_choices(name):
    with pytest.raises(UserError, match=r"Unknown language.*en, zh") as caught:
        language_code(name)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("code", "text"),
    {
        "id": "halo apa kabar",
        "en": "The council voted to close the old bridge on Monday.",
        "uk": "Міська рада вирішила закрити старий міст.",
        "ja": "市議会は古い橋を閉鎖することを決めた。",
        "de": "Der Stadtrat hat am Montag beschlossen, die alte Brücke ganz zu schließen.",
    }.items(),
)
def test_the_language_is_detected(code, text):
    assert detect_language(text) == code


@pytest.mark.parametrize("text", ["", "  ", "12 + 3"])
def test_a_text_without_letters_counts_as_english(text):
    assert detect_language(text) == "en"


def test_every_article_of_makeds_sample_is_detected(shared):
    for article in read_articles(shared / "corpora/maked"):
        assert detect_language(article.article) == article.language
