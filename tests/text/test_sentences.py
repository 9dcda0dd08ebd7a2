import json
import re
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from icu4py.breakers import SentenceBreaker

from ringkas.corpus import read_articles
from ringkas.text import LANGUAGES, sentence_spans, sentences

# A bar marks each break.
CASES = {
    "plain": ("en", "It rained.| Did it stop?| No!| It went on"),
    "titles": ("en", "Dr. Lee met Gov. Hart at 9 a.m. on Jan. 5.| They spoke."),
    "initials": ("en", "George W. Bush left the U.S. Senate hall.| Crowds came."),
    "abbreviation at the end": ("en", "She moved to the U.S.| The rest stayed."),
    "label or word": ("en", "He is No. 1.| She said no.| Police came."),
    "numbers and domains": ("en", "Sales rose 3.5% on shop.example.com.| Costs fell."),
    "quotes": ("en", '"Why?" she asked.| "It is late."| He left.| (Nobody cared.)| Fine.'),
    "ellipsis": ("en", "Well... maybe not...| Then he left."),
    "lower case": ("en", "dr. lee came.| he left at 3.5 km.| why?| nobody knows."),
    "pre-tokenised": ("id", 'harga rp 1 . 500 , kata dr . ani .| " naik lagi . "| ia pergi .'),
    "pre-tokenised dateline": ("id", "Liputan6 . com , Jakarta : Harga naik .| Warga resah ."),
    "dateline": ("id", "TEMPO.CO, Jakarta - PT. Maju di Jl. Merdeka No. 5 tutup.| Buruh protes."),
    "glued": ("id", 'Ada pertunjukan.|Orasi pada 2020.|"Kami datang."|Ia pergi!|Selesai.'),
    "degrees": ("id", "Prof. Ir. H. Budi, S.Pd. hadir.| Acara dimulai."),
    "no-break space": ("id", "Hujan turun.|\xa0Jalan banjir."),
    "list": ("id", "1. Cuci tangan.|\n2. Pakai masker"),
    "lines": ("id", "Judul berita|\r\nIsi berita|\n\nbanjir|\nhujan"),
    "wrapped": ("en", "The council voted on Monday to close\nthe old bridge.| Nobody objected."),
    "bare punctuation": ("en", "***\nIt rained.\n***|\nIt stopped."),
    "danda": ("hi", "भारत जीता।| लोग खुश हैं ।|सब आए।"),
    "hindi full stop": ("hi", "डॉ. एम. एस. सिंह आए हैं.| लोग खुश हैं.|सब आए."),
    "bengali": ("bn", "ড. রহমান এলেন।| আমি যাই৷| সে থাকে।"),
    "tamil initials": ("ta", "மு.க. ஸ்டாலின் வந்தார்.| மக்கள் வந்தனர்."),
    "urdu": ("ur", "’یہ کتاب ہے۔‘| کیا وہ آیا؟| ہاں۔"),
    "chinese": ("zh", '下雨了。|“你好吗？”|他走了！|"很好。"|对。'),
    "japanese": ("ja", "「勝った！」と述べた。|「本当か。」|彼は３．５倍だ。"),
    "russian": ("ru", "«Почему?» — спросил А. С. Петров.| — Не знаю."),
    "spanish": ("es", "Llegó la Sra. Ruiz.| ¿Quién es?| ¡Nadie!"),
}


@pytest.mark.parametrize(("language", "marked"), CASES.values(), ids=CASES)
def test_sentences_break_at_the_bars(language, marked):
    expected = [part.strip() for part in marked.split("|")]
    assert sentences(marked.replace("|", ""), language) == expected


def test_a_blank_text_has_no_sentence():
    assert sentences("", "en") == sentences(" \n", "en") == []


@given(st.text() | st.text("aB1 .!?\"')(\n\r。।…😀"), st.sampled_from(LANGUAGES))
def test_sentences_hold_all_but_the_white_space_in_order(text, language):
    edges = [edge for span in sentence_spans(text, language) for edge in span]
    assert edges == sorted(edges)
    assert "".join("".join(sentences(text, language)).split()) == "".join(text.split())


def test_first_sentences_of_the_udhr_are_icus_in_all_languages(shared):
    """On text as clean as Article 1, ICU's rules are right."""
    articles = read_articles(shared / "corpora/udhr/udhr.jsonl")
    firsts = {
        article.language: article.article for article in articles if article.id.endswith("-1")
    }
    assert set(firsts) == set(LANGUAGES)
    for language, text in firsts.items():
        first = sentences(text, language)[0]
        assert first == next(iter(SentenceBreaker(text, language))).strip()
        assert re.fullmatch("[^.।۔。]+[.।۔。]", first)


@pytest.mark.parametrize("case", [str, str.lower])
def test_breaks_agree_with_indosums_own(shared, case):
    hits = found = wanted = 0
    with open(shared / "corpora/indosum/dev.01.jsonl", encoding="utf-8") as lines:
        for line in lines:
            paragraphs = json.loads(line)["paragraphs"]
            gold = [case(" ".join(tokens)) for paragraph in paragraphs for tokens in paragraph]
            ends = {end - 1 for end in accumulate(len(sentence) + 1 for sentence in gold[:-1])}
            ours = {end for _, end in sentence_spans(" ".join(gold), "id")[:-1]}
            hits, found, wanted = hits + len(ends & ours), found + len(ours), wanted + len(ends)
    print(f"precision {hits / found:.1%}, recall {hits / wanted:.1%} of {wanted} breaks")
    assert hits / found > 0.97
    assert hits / wanted > 0.94  # Most of the rest are subheadings, which have no full stop.
