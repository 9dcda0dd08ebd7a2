"""Which phrases the methods can propose at all, however low they rank them."""

import pytest

from ringkas.corpus import Article
from ringkas.extract.methods import METHODS
from ringkas.extract.tagger.tag_index import index_tags

VERBATIM = [name for name in METHODS if name not in ("lead", "oracle", "frequent", "tagger")]


@pytest.fixture(params=VERBATIM)
def phrases(request, extractors):
    """All of one method's phrases for a text."""

    def phrases(text, language="en", title=None):
        return set(extractors[request.param](Article("1", language, text, title), 500))

    return phrases


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("es", "Llueve en [Buenos Aires], en [Los Ángeles] y en [Río de Janeiro]."),
        ("es", "[El Salvador] y la capital de El Salvador."),
        ("id", "Ada [vaksin baru] di [Jawa Tengah] pada [Tahun Baru]."),
        ("fr", "Le [Premier ministre] est en [Côte d'Ivoire]."),
        ("pt", "O [novo governo] de [São Paulo]."),
        ("ru", "Мы были там, где [Большой театр]."),
        ("en", "She met [Theresa May] and [Will Smith] in [The Hague] or the [Bank of England]."),
        ("en", "The [WHO] told the [US], who told us about [vitamin D]."),
        ("en", "Shares in [AT&T], [H&M] and [Marks & Spencer] fell."),
        ("en", "It is in [C++], [C#], [.NET], [Node.js] and [TCP/IP]."),
        ("id", "Ada [AT&T] dan [S&P]."),
        ("en", "[Windows 11] is on the [iPhone 15] in a [Boeing 737] fleet, with [Python 3.11]."),
        ("en", "It is a [Boeing 737 MAX], or an [Airbus 330-200]."),
        ("id", "Ada [Piala Dunia 2022] dan [Pemilu 2019]."),
        ("ru", "Это [Формула 1]."),
        ("hi", "यह [चंद्रयान 3] है। वह [चंद्रयान 3] था।"),
    ],
)
def test_names_and_phrases_are_not_cut_at_common_words_or_symbols(phrases, language, text):
    wanted = {part.partition("]")[0] for part in text.split("[")[1:]}
    assert wanted <= phrases(text.replace("[", "").replace("]", ""), language)


def test_a_date_a_price_or_a_count_is_no_name(phrases):
    text = "On March 5 it paid USD 20 to Lee, 40, for buses 12 times. So Lee 10:30, Kim 5%."
    assert not [phrase for phrase in phrases(text) if any(map(str.isdigit, phrase))]


def test_a_generic_word_is_no_phrase_by_itself(phrases):
    assert phrases("Baru, vaksin baru, tahun baru.", "id") == {"vaksin", "vaksin baru"}


@pytest.mark.parametrize(
    "title", ["Why The Dam Will Not Be There", "WHY THE DAM WILL NOT BE THERE"]
)
def test_a_headlines_capitals_make_no_names(phrases, title):
    assert {phrase.lower() for phrase in phrases("", title=title)} == {"dam"}


def test_the_capital_of_a_sentence_or_a_pronoun_makes_no_name(phrases):
    assert phrases("The dam. Then I was there. If so, Mr Lee was.") == {"dam", "Lee"}


@pytest.mark.parametrize(
    "address",
    [
        "https://www.example.org/news/plan?utm_source=feed#top",
        "(WWW.EXAMPLE.ORG)",
        "pic.example.com/AbC12",
        "news.desk@example.org",
        "doi:10.1000/flood.2024",
    ],
)
def test_no_piece_of_an_address_is_a_phrase(phrases, address):
    assert phrases(f"Flood {address} bridge") == {"Flood", "bridge"}


def test_an_address_ends_where_chinese_begins(phrases):
    assert phrases("洪水https://example.org/news地震", "zh") == {"洪水", "地震"}


@pytest.mark.parametrize("gap", ["\n", "\r\n", " \n ", "\u2028", "\t"])
def test_no_phrase_spans_a_line_break(phrases, gap):
    text = f"It was there that they were at the flood{gap}bridge"
    assert phrases(text) == {"flood", "bridge"}


def test_the_tagger_proposes_names_and_no_addresses(extractors):
    article = Article("1", "en", "AT&T left The Hague. See https://example.org/plan?utm_source=x")
    found = extractors["tagger"](article, 500)
    assert "AT&T" in found and not any("utm" in tag or "https" in tag for tag in found)


def test_tags_that_differ_only_in_a_symbol_are_different_tags():
    assert len(set(index_tags(["C", "C++", "C#"], "en").form_keys)) == 3
