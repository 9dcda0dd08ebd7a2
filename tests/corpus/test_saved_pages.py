import contextlib
import json
import socket
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import read_articles
from ringkas.corpus.article import Image
from ringkas.corpus.build import build_corpus
from ringkas.corpus.build.page import MAX_PAGE_BYTES, Skipped, parse_page
from tests.commands import attempt, refusal, ringkas
from tests.made_site import PARAGRAPHS, json_ld, links, news, page, story

BODY = "\n".join(PARAGRAPHS)


@pytest.fixture(autouse=True)
def _no_connection(monkeypatch):
    """Recorded as well as refused, since a library may swallow the error."""
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise OSError("no connection")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not tried


def parsed(*arguments, **options):
    return parse_page(page(*arguments, **options).encode())


@pytest.mark.parametrize("keywords", ["Banjir, Kali Code", ["Banjir", "Kali Code", "banjir"]])
def test_liputan6_is_read_from_its_script_and_its_body_parts(keywords):
    fields = {"shortDescription": 'Air naik}; warga &amp; "relawan" pergi.', "keywords": keywords}
    script = f"window.kmklabs.channel = {{}};window.kmklabs.article = {json.dumps(fields)};x = 1;"
    article = parsed(
        f"<meta name='description' content='Berita terkini'><script>{script}</script>",
        """<h1 class="read-page--header--title entry-title"> Kali Code Meluap </h1>
        <time class="read-page--header--author__datetime" datetime="2020-02-03 10:00:00"></time>
        <div class="article-content-body__item-content"><p><b>Liputan6.com, Sleman</b> - Air
        sungai <!-- iklan -->naik sejak pagi.</p><div class="baca-juga"><p>Baca Juga</p></div>
        <script>ads()</script><p>Warga mengungsi ke balai desa.</p></div><p>Iklan</p>
        <div class="article-content-body__item-content js"><p>Hujan belum reda.</p></div>""",
    )
    assert article.title == "Kali Code Meluap"
    assert article.summary == 'Air naik}; warga & "relawan" pergi.'
    assert article.keyphrases == ("Banjir", "Kali Code")
    assert (article.language, article.date) == ("id", "2020-02-03 10:00:00")
    assert article.article == (
        "Liputan6.com, Sleman - Air sungai naik sejak pagi.\n"
        "Warga mengungsi ke balai desa.\nHujan belum reda."
    )


def test_a_page_in_the_bbcs_layout_gives_topics_images_and_the_original():
    thing = {
        "@type": "ReportageNewsArticle",
        "url": "https://news.example/japanese/1",
        "headline": "橋が閉鎖",
        "description": "大雨で橋が閉鎖された。",
        "datePublished": "2019-03-02T10:00:00Z",
        "about": [{"@type": "Thing", "name": "洪水、高潮"}],
    }
    paragraphs = [f"{day}日、大雨のため古い橋が閉鎖され、車は迂回した。" * 4 for day in (1, 2, 3)]
    more = (
        "<figure><img src='/a.jpg'><figcaption>古い橋</figcaption></figure>"
        "<p>（英語記事 <a href='/news/2'>Bridge shut</a>）</p>"
    )
    article = parsed(json_ld({"@graph": [thing]}), story("橋が閉鎖", paragraphs, more), "ja")
    assert article.article.splitlines()[:3] == paragraphs
    assert "橋が閉鎖\n" not in article.article and "\n古い橋" not in article.article
    assert (article.title, article.summary) == ("橋が閉鎖", "大雨で橋が閉鎖された。")
    assert (article.language, article.keyphrases) == ("ja", ("洪水、高潮",))
    assert (article.url, article.date) == (thing["url"], thing["datePublished"])
    assert article.images == (Image("https://news.example/a.jpg", "古い橋"),)
    assert article.english_url == "https://news.example/news/2"


def test_meta_tags_stand_in_for_broken_json_ld():
    article = parsed(
        """<title>Bridge shut | Valley Post</title><script type="application/ld+json">{,</script>
        <META NAME="Description" CONTENT="Rain shut it."><meta name="keywords" content="news, post">
        <meta property="article:tag" content="Paris, Texas"><meta name="article:tag" content="rain">
        <meta property="article:published_time" content="2021-01-02">""",
        "<header><h1>Valley Post</h1></header>" + story(),
    )
    assert (article.title, article.summary, article.article) == (
        "Bridge shut",
        "Rain shut it.",
        BODY,
    )
    assert (article.keyphrases, article.date) == (("Paris, Texas", "rain"), "2021-01-02")


def test_json_ld_gives_the_body_that_a_script_would_have_shown():
    thing = {"@type": ["Thing", "BlogPosting"], "articleBody": f"<p>{BODY}</p>"}
    assert parsed(json_ld([thing]), "<div id='app'></div>").article == BODY


def test_real_articles_come_back_from_a_page_in_every_language(shared):
    articles = read_articles(shared / "corpora/udhr/udhr.jsonl")
    longest = {}
    for article in sorted(articles, key=lambda article: len(article.article)):
        longest[article.language] = article
    assert len(longest) == 20
    for code, article in longest.items():
        found = parsed(body=story("T", article.article.splitlines()), language=code)
        composed = unicodedata.normalize("NFC", article.article)
        assert (found.language, found.article.split()) == (code, composed.split())


@pytest.mark.parametrize("encoding", ["windows-1251", "utf-16", "utf-8-sig"])
def test_the_pages_own_encoding_is_used(encoding):
    text = "Из-за сильного дождя старый мост закрыт до весны."
    html = page("<meta charset='windows-1251'>", story("Мост", [text]), "ru")
    assert parse_page(html.encode(encoding)).article == text


@pytest.mark.parametrize(
    "head",
    ["", "<meta property='og:type' content='article'>" + json_ld({"@type": "CollectionPage"})],
)
def test_a_front_page_is_no_article(head):
    teasers = (f"<article><h2><a href='/a'>News</a></h2><p>{p}</p></article>" for p in PARAGRAPHS)
    with pytest.raises(Skipped, match="not an article"):
        parsed(head, f"<main>{''.join(teasers)}</main>")


@pytest.mark.parametrize(
    "data",
    [b" " * (MAX_PAGE_BYTES + 1), page(body="<p>a</p>" * 15_000).encode()],
    ids=["bytes", "elements"],
)
def test_a_huge_page_is_skipped(data):
    with pytest.raises(Skipped, match="too large"):
        parse_page(data)


_JSON = st.recursive(
    st.none() | st.integers() | st.text(st.characters(), max_size=8) | st.just("http://["),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("name"), inner),
)
_KEYS = ("headline", "description", "keywords", "about", "url", "inLanguage", "articleBody")


@given(st.fixed_dictionaries(dict.fromkeys(_KEYS, _JSON)))
def test_any_json_ld_leaves_the_body_readable(fields):
    assert parsed(json_ld({"@type": "Article", **fields}), story()).article == BODY


@given(st.integers(0, 900), st.binary(max_size=30))
def test_a_damaged_page_is_read_or_skipped(cut, junk):
    with contextlib.suppress(Skipped):
        assert parse_page(news("A").encode()[:cut] + junk).article


def test_a_folder_gives_each_article_once_and_counts_the_rest(tmp_path):
    files = {
        "a.html": news("A"),
        "a copy.HTM": news("A"),
        "a_files/frame.html": news("Advertisement"),
        "read/12/no-suffix": news("B"),
        "index.html": page(body=links("a.html")),
        "empty.html": "",
        "read/story.php?id=1.2": news("C"),
        "style.css?version=2": "p {}",
        "copy.txt": news("Named as another type"),
        "earlier.jsonl": "{}",
    }
    for name, text in files.items():
        (tmp_path / "pages" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pages" / name).write_text(text)
    built = build_corpus([tmp_path / "pages"], tmp_path / "out.jsonl")
    assert [article.title for article in read_articles(tmp_path / "out.jsonl")] == ["A", "B", "C"]
    assert built.skipped == {"a duplicate": 1, "not an article": 1, "not HTML": 1}
    _, output, errors = attempt("corpus", "build", tmp_path / "pages")
    assert output == (tmp_path / "out.jsonl").read_text()
    assert "Articles written: 3" in errors and "index.html" in errors


def test_mistakes_are_named_and_lose_nothing(tmp_path):
    good, index, output = (tmp_path / name for name in ("a.html", "index.html", "out.jsonl"))
    good.write_text(news("A"))
    index.write_text(page())
    ringkas("corpus", "build", good, "--output", output)
    before = output.read_bytes()
    assert "not an article: 1" in refusal("corpus", "build", index, "--output", output)
    assert "also an input" in refusal("corpus", "build", tmp_path, "--output", good)
    assert "https://" in refusal("corpus", "build", tmp_path / "absent")
    assert (output.read_bytes(), good.read_text()) == (before, news("A"))
