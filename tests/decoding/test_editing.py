"""Loops, endings and the article's spelling, on texts alone."""

import itertools

import pytest

from ringkas.corpus import open_corpus
from ringkas.decoding.endings import whole_sentences, whole_words
from ringkas.decoding.loops import Loops
from ringkas.decoding.respelling import Spelling

ARTICLE = "The Bank of New York Mellon sued the Bank of New York branch. Sales rose. Ha ha ha."


@pytest.mark.parametrize(
    ("text", "before"),
    [
        ("We study the model of the model of the data.", "We study the model of "),
        ("Rain rain rain shut it.", "Rain "),
        ("It shut the old bridge, and it shut the old road.", "It shut the old bridge, and "),
        ("The price is 1,000,000,000,000,000,000 now.", "The price is 1,000"),
        ("政府宣布老桥封闭，政府宣布老桥封闭", "政府宣布老桥封闭，"),
        ("Bank of New York, Bank of New York and Bank of New York", "Bank of New York, "),
    ],
)
def test_a_loop_starts_at_the_first_repeat(text, before):
    assert text[: Loops(ARTICLE, "en").start(text, is_prose=True)] == before


@pytest.mark.parametrize(
    "text",
    [
        "Profit rose from $1,273,400 to $1,273,900.",
        "The Bank of New York sued the Bank of New York.",
        "Anak-anak bermain di Pago Pago.",
        "It cost Rp 1.000.000.000.000 in all.",
        "Ha ha ha, he said.",
        "One of the ships hit one of the piers.",
    ],
)
def test_a_true_repeat_is_no_loop(text):
    assert Loops(ARTICLE, "en").start(text, is_prose=True) is None


def test_a_title_may_not_have_three_words_twice():
    assert Loops(ARTICLE, "en").start("One of the ships hit one of the piers") == 21


def test_a_sentence_stays_once_or_as_often_as_the_article_has_it():
    text = "Sales rose. It rained. Sales rose. Shops shut."
    assert Loops(ARTICLE, "en").without_repeated_sentences(text) == (
        "Sales rose. It rained. Shops shut."
    )
    assert Loops(ARTICLE + " Sales rose.", "en").without_repeated_sentences(text) == text


@pytest.mark.parametrize("corpus", ["corpora/indosum", "archives/orangesum_fr", "corpora/maked"])
def test_few_real_summaries_count_as_loops(shared, corpus):
    articles = list(itertools.islice(open_corpus(shared / corpus).read("all"), 400))
    starts = [Loops(x.article, x.language).start(x.summary or "", True) for x in articles]
    assert len(starts) > 200
    assert sum(start is not None for start in starts) <= 0.02 * len(starts)


@pytest.mark.parametrize(
    ("language", "cut", "whole"),
    [
        ("en", "Rain shut it. All traffic now go", "Rain shut it."),
        ("en", "Rain shut it. Traffic stopped.", "Rain shut it. Traffic stopped."),
        ("en", "Rain shut it. It costs $1.", "Rain shut it."),
        ("en", "Rain shut it. So said Dr.", "Rain shut it."),
        ("en", 'He said "It is shut." And th', 'He said "It is shut."'),
        ("en", "rain shut it. all traffic", "rain shut it."),
        ("en", "Rain shut the old", ""),
        ("zh", "老桥封闭。车辆绕", "老桥封闭。"),
        ("hi", "पुल बंद है। मरम्मत वस", "पुल बंद है।"),
    ],
)
def test_a_cut_summary_keeps_its_whole_sentences(language, cut, whole):
    assert whole_sentences(cut, language) == whole


@pytest.mark.parametrize(
    ("language", "cut", "whole"),
    [
        ("en", "Rain shuts old bri", "Rain shuts old"),
        ("en", "Rain shuts bridge in the cit", "Rain shuts bridge"),
        ("en", "Port earns $1,273", "Port earns"),
        ("en", "Schools shut, COVID-1", "Schools shut"),
        ("en", "Floods hit US coa", "Floods hit US"),
        ("en", "Thunderst", ""),
        ("zh", "市政府宣布封", "市政府宣布"),
    ],
)
def test_a_cut_title_keeps_its_whole_words(language, cut, whole):
    assert whole_words(cut, language) == whole


READINGS = dict.fromkeys("ñãíŁœ₹北京", "⁇") | {"\u200d": " ", "，": ",", "：": ":", "²": "2"}


@pytest.mark.parametrize(
    ("article", "written", "restored"),
    [
        ("Iñaki Peña signed.", "Iiaki Peja signs", "Iñaki Peña signs"),
        ("Iñaki Peña signed.", "I⁇aki Pena's deal", "Iñaki Peña's deal"),
        ("Rain in São Paulo.", "So Paulo is so wet", "São Paulo is so wet"),
        ("Rain in São Paulo.", "sao paulo", "são paulo"),
        ("Łukasz won.", "ukasz wins", "Łukasz wins"),
        ("A manœuvre failed.", "The manoeuvre", "The manœuvre"),
        ("It cost ₹500 in 北京.", "⁇500 spent in ⁇", "₹500 spent in 北京"),
        ("A flat of 80 m² sold.", "2 flats of 80 m2", "2 flats of 80 m²"),
        ("ශ්\u200dරී ලංකා කණ්ඩායම", "ශ් රී ලංකාවට ජය", "ශ්\u200dරී ලංකාවට ජය"),
        ("市长：暴雨过后，老桥封闭", "政府:雨后,1,000人绕行", "政府：雨后，1,000人绕行"),
        ("The weight β grows fast.", "The weight λλ grows", "The weight β grows"),
        ("Diz que não há paz no campo.", "Diz que no há paz", "Diz que não há paz"),
        # Other words stay, even if they differ from the article's in that letter alone.
        ("Peña met Pena.", "Pena met Peña", "Pena met Peña"),
        ("The weight β grows fast.", "A café opens", "A café opens"),
        ("El año pasado.", "Long ago, and also now", "Long ago, and also now"),
    ],
)
def test_a_text_takes_the_articles_spelling(article, written, restored):
    readings = {x: reading for x, reading in READINGS.items() if x in article}
    assert Spelling(article, "en", readings).restored(written) == restored
