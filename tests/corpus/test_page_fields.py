"""What goes into which field, on model-written pages in the layouts that news sites use."""

import json
from collections import Counter

import pytest

from ringkas.corpus import Article
from ringkas.corpus.build.page import Skipped, parse_page
from ringkas.corpus.build.site_wide import without_site_wide_fields
from ringkas.text import words
from tests.made_site import PARAGRAPHS, json_ld, page, story

TITLE = "Bridge shut"
BODY = "\n".join(PARAGRAPHS)
STANDFIRST = "The town's only crossing will stay closed for months, and traders are worried."
LATER = (
    "Divers will inspect the piers on Friday, when the water should be low enough for safe work.",
    "The mayor promised a public meeting, at which residents can question the contractors.",
)
COMMENT = "Typical of this useless council, I will never vote for any of them again, not ever."


def p(*texts):
    return "".join(f"<p>{text}</p>" for text in texts)


def meta(name, content):
    return f'<meta property="{name}" content="{content}">'


ARTICLE = meta("og:type", "article")
TEXT = p(*PARAGRAPHS)


def parsed(content, head="", url=""):
    return parse_page(page(head, content).encode(), url=url)


def article(content, head=""):
    return parsed(f"<article><h1>{TITLE}</h1>{content}</article>", ARTICLE + head)


@pytest.mark.parametrize(
    "description", [f"{STANDFIRST}\n\n{BODY}", f"{STANDFIRST[:50]}...", STANDFIRST, TITLE, ""]
)
@pytest.mark.parametrize(
    "content",
    [
        f"<p><strong>{STANDFIRST}</strong><br><br>{PARAGRAPHS[0]}</p>{p(*PARAGRAPHS[1:])}",
        f"<p><b>{STANDFIRST[:11]}</b><a href='/x'><b>{STANDFIRST[11:-1]}</b></a>.</p>{TEXT}",
        f"<h2>{STANDFIRST}</h2>{TEXT}",
        f"<p class='article__chapo'>{STANDFIRST}</p><div class='article-body'>{TEXT}</div>",
        f"<div itemprop='description'>{p(STANDFIRST)}</div>{TEXT}",
        f"<p class='lead'>{STANDFIRST}</p>{TEXT}",
    ],
    ids=["bold", "bold in pieces", "heading", "class", "microdata", "lead"],
)
def test_the_standfirst_is_the_summary_and_not_body(content, description):
    found = article(content, meta("og:description", description))
    assert (found.summary, found.article) == (STANDFIRST, BODY)


@pytest.mark.parametrize(
    "description",
    [BODY, BODY[:60], f"{BODY[:120]} […]", " ".join(PARAGRAPHS[:2]), f"By Staff {BODY[:98]}"],
)
def test_an_excerpt_is_no_summary_and_stays_in_the_body(description):
    found = article(TEXT, json_ld({"@type": "NewsArticle", "description": description}))
    assert (found.summary, found.article) == (None, BODY)


def test_a_later_description_stands_in_for_an_excerpt_unless_it_is_the_sites():
    head = json_ld({"@type": "Article", "description": BODY})
    own, slogan = "Repairs keep the old bridge shut until spring.", "Daily news from the valley."
    assert article(TEXT, head + meta("og:description", own)).summary == own
    assert article(TEXT, head + meta("og:description", slogan)).summary is None


@pytest.mark.parametrize(
    ("opening", "kept"),
    [
        (p(STANDFIRST.replace("'", "’"), PARAGRAPHS[0]), ""),
        (p(f"{STANDFIRST} {PARAGRAPHS[0]}"), ""),
        (p(f"LEEDS (Wire) - {STANDFIRST} {PARAGRAPHS[0]}"), "LEEDS (Wire) - "),
        (p("Share this", f"{STANDFIRST} {PARAGRAPHS[0]}"), "Share this\n"),
    ],
    ids=["paragraph", "sentence", "after a dateline", "after a label"],
)
def test_a_description_that_opens_the_body_leaves_it(opening, kept):
    found = article(opening + p(*PARAGRAPHS[1:]), meta("og:description", STANDFIRST))
    assert (found.summary, found.article) == (STANDFIRST, kept + BODY)


@pytest.mark.parametrize("description", [f"{BODY[:40]}.", PARAGRAPHS[0][11:]])
def test_a_sentence_stays_whole_when_the_description_is_a_part_of_it(description):
    assert article(TEXT, meta("og:description", description)).article == BODY


def test_a_summary_leaves_a_body_that_has_no_spaces():
    summary = "大雨で古い橋が閉鎖された。"
    rest = "「遠回りだ」。車は水車小屋の方へ迂回し、修理は春まで続く見通しだ。" * 3
    found = article(p(summary + rest), meta("og:description", summary))
    assert (found.summary, found.article) == (summary, rest)


def test_a_bold_first_paragraph_stays_when_the_summary_is_another_text():
    content = p(f"<b>{PARAGRAPHS[0]}</b>", *PARAGRAPHS[1:])
    found = article(content, meta("og:description", STANDFIRST))
    assert (found.summary, found.article) == (STANDFIRST, BODY)


@pytest.mark.parametrize(
    "content",
    [
        p("<b>What happened on Monday morning</b>") + TEXT,
        p(*(f"<b>{text}</b>" for text in PARAGRAPHS)),
        f"<div class='photo'><span itemprop='description'>{STANDFIRST}</span></div>{TEXT}",
        f"{TEXT}<div><a href='/other'>Other</a><p class='summary'>{STANDFIRST}</p></div>",
    ],
    ids=["subheading", "all bold", "caption", "another story"],
)
def test_other_text_is_not_taken_for_a_standfirst(content):
    found = article(content)
    assert found.summary is None and BODY in found.article


def test_a_sites_slogan_is_no_standfirst():
    masthead = f"<header><h1>Valley Post</h1><p class='site-description'>{STANDFIRST}</p></header>"
    found = parsed(f"{masthead}<article><h2>{TITLE}</h2>{TEXT}</article>", meta("og:title", TITLE))
    assert (found.title, found.summary) == (TITLE, None)


@pytest.mark.parametrize(
    "byline",
    [
        "<p><span itemprop='author'>Agence</span>, publié le samedi 10 février</p>",
        "<p>Опубликовано <time>10 февраля</time></p>",
        "<p class='post-date'>Senin, 3 Februari</p>",
        "<p>Published on 10 February 2021 at 12:30</p>",
        "<p>By Valley Staff</p>",
        "<p>Text: Valley Staff</p>",
        f"<h2>{TITLE.upper()}</h2>",
    ],
)
def test_a_byline_or_a_repeated_headline_is_not_body(byline):
    found = article(byline + p(f"<b>{STANDFIRST}</b>") + TEXT, meta("author", "Valley Staff"))
    assert (found.summary, found.article) == (STANDFIRST, BODY)


def test_sentences_with_a_time_or_an_author_are_body():
    opening = "By Monday at <time>10:30</time>, <a rel='author'>Valley Staff</a> had seen it."
    assert article(p(opening) + TEXT).article.startswith("By Monday at 10:30, Valley Staff had")


@pytest.mark.parametrize(
    "layout",
    [
        "<article><div class='article-body'>{}</div>{}<div class='article-body'>{}</div></article>",
        "<div class='entry-content a'>{}</div>{}<div class='entry-content b'>{}</div>",
        "<div><div itemprop='articleBody'>{}</div></div>{}"
        "<div><div itemprop='articleBody'>{}</div></div>",
        "<article><div class='post-content'>{}</div>{}<section class='rest'>{}</section></article>",
        "<article><div class='article-body'>{}</div>{}{}</article>",
        "<article><div class='article-body'>{}{}{}</div></article>",
    ],
)
@pytest.mark.parametrize(
    "advert", ["<div class='ad'>Advertisement</div>", "<div id='adSlot2'><p>Scroll on</p></div>"]
)
def test_the_body_goes_on_after_an_advert(layout, advert):
    found = parsed(layout.format(TEXT, advert, p(*LATER)), ARTICLE)
    assert found.article.splitlines() == [*PARAGRAPHS, *LATER]


def test_the_next_story_and_a_note_on_the_author_are_not_more_body():
    body = "<div class='article-body'>{}</div>".format
    first = f"<article>{body(TEXT)}<div class='box'>{p(STANDFIRST)}</div></article>"
    assert parsed(f"{first}<article>{body(p(*LATER))}</article>", ARTICLE).article == BODY


@pytest.mark.parametrize(
    "attribute",
    [
        "id='sf_comment_list'",
        "class='readerComments'",
        "class='bloque comentarios'",
        "id='daftar-komentar'",
        "class='replies'",
        "itemscope itemtype='https://schema.org/Comment'",
    ],
)
def test_comments_are_not_body_even_when_they_are_longer(attribute):
    comments = p(*(f"{n}. {COMMENT}" for n in range(9)))
    assert article(f"{TEXT}<section {attribute}>{comments}</section>").article == BODY


@pytest.mark.parametrize("heading", ["12 Comments", "Комментарии (3)", "Leave a reply"])
def test_comments_are_also_known_by_their_heading(heading):
    comments = f"<h3>{heading}</h3>{p(COMMENT)}"
    assert article(TEXT + comments).article == BODY
    assert article(f"{TEXT}<section>{comments}</section>").article == BODY
    assert article(comments.replace(p(COMMENT), TEXT)).article.endswith(BODY)


@pytest.mark.parametrize("name", ["story has-comments", "story commentary", "story with-ads"])
def test_a_body_is_kept_whose_class_mentions_comments_or_adverts(name):
    found = article(f"<p class='standfirst'>{STANDFIRST}</p><div class='{name}'>{TEXT}</div>")
    assert found.article == BODY


@pytest.mark.parametrize(
    ("head", "heading"),
    [
        ("<title>Bridge shut | Valley Post</title>", ""),
        ("<title>Bridge shut - Local - Valley Post</title>", f"<h2>{TITLE}</h2>"),
        ("<title>The Valley Evening Post » Bridge shut</title>", f"<h3>{TITLE}</h3>"),
        (meta("og:title", "Bridge shut：谷报") + meta("og:site_name", "谷报"), ""),
        (meta("og:title", "Bridge shut – Valley Post") + meta("og:site_name", "Valley Post"), ""),
        (meta("og:title", "Valley Post: Bridge shut") + meta("og:site_name", "Valley Post"), ""),
        (meta("og:title", "Bridge shut - Valley Post") + meta("og:url", "//valleypost.test/a"), ""),
        (meta("og:title", "Bridge shut_谷报") + meta("og:site_name", "谷报"), ""),
        (json_ld({"@type": "Article", "headline": "Bridge shut - VP", "publisher": "VP"}), ""),
        (json_ld({"@type": "Article", "headline": "Bridge shut - VP"}), f"<h1>{TITLE}</h1>"),
        ("<title>Bridge shut - VP</title>", "<a href='/'><img src='logo.png' alt='VP'></a>"),
    ],
)
def test_the_title_loses_the_sites_name(head, heading):
    found = parsed(f"<article>{heading}{TEXT}</article>", head)
    assert (found.title, found.article) == (TITLE, BODY)


@pytest.mark.parametrize("title", ["Leeds - York line shut", "Bridge shut: Valley Post asks why"])
def test_a_title_keeps_its_own_dash_or_colon(title):
    head = meta("og:title", f"{title} - Valley Post") + meta("og:site_name", "Valley Post")
    assert parsed(f"<h1>Valley Post</h1><article>{TEXT}</article>", head).title == title


def test_every_field_is_cleaned_alike():
    messy = "<ruby>橋<rp>(</rp><rt>はし</rt><rp>)</rp></ruby>&nbsp;\n <i>Brü&shy;cke</i>&#8203;"
    shown = f"{messy}<span class='sr-only'>opens a window</span><style>i {{}}</style>"
    figure = f"<figure><img src='a.jpg'><figcaption>C<br>{shown}</figcaption></figure>"
    head = json_ld({"@type": "Article", "description": f"S {messy}", "keywords": [f"K {messy}"]})
    found = parsed(story(f"T {shown}", [*PARAGRAPHS, f"B {shown}"], figure), head)
    fields = found.title, found.summary, *found.keyphrases, found.images[0].caption
    assert [*fields, found.article.splitlines()[-1]] == [f"{n} 橋 Brücke" for n in "TSKCB"]


LONG = [f"{text} {' '.join(LATER)} {n}." for n, text in enumerate(PARAGRAPHS)]


@pytest.mark.parametrize("head", ["", ARTICLE])
@pytest.mark.parametrize(
    "teaser",
    [
        "<div><a href='/{0}'>Story {0}</a><p>{1}</p></div>",
        "<h2><a href='/{0}'>Story {0}</a></h2><p>{1}</p>",
        "<div><header><h3><a href='/{0}'>Story {0}</a></h3></header><div><p>{1}</p></div></div>",
        "<article><h2>Story {0}</h2><p>{1}</p><a href='/{0}'>Read on</a></article>",
    ],
)
def test_a_page_of_long_teasers_is_no_article(teaser, head):
    teasers = "".join(teaser.format(*each) for each in enumerate(LONG))
    with pytest.raises(Skipped, match="not an article"):
        parsed(f"<main>{teasers}</main>", head, "https://news.example/sport")


def test_a_sites_root_is_no_article_unless_open_graph_says_so():
    root, website = meta("og:url", "https://news.example/"), meta("og:type", "website")
    website_and_article = root + website + json_ld({"@type": "Article"})
    for head, url in [(website_and_article, ""), ("", "https://news.example/en/index.html")]:
        with pytest.raises(Skipped, match="not an article"):
            parsed(story(), head, url)
    for head, url in [(root, ""), (website, "https://news.example/?p=1"), (ARTICLE, "http://a.b/")]:
        assert parsed(story(), head, url).article == BODY


def test_an_article_with_links_between_its_paragraphs_is_no_listing():
    more = "<div class='more'><a href='/{}'>Read also</a></div>".format
    assert article("".join(more(n) + p(text) for n, text in enumerate(PARAGRAPHS))).article == BODY


def test_a_page_cut_anywhere_in_its_body_is_no_article():
    whole = page(ARTICLE, story())
    for cut in range(whole.index(PARAGRAPHS[0]), whole.index("</article>"), 7):
        with pytest.raises(Skipped, match="cut short"):
            parse_page(whole[:cut].encode())
    assert parse_page(whole.removesuffix("</body></html>").encode()).article == BODY


def test_a_preview_before_a_paywall_is_no_article():
    preview, paid = TEXT + p("The mayor said…"), {"@type": "Article", "isAccessibleForFree": False}
    with pytest.raises(Skipped, match="cut short"):
        article(preview, json_ld(paid))
    assert article(preview).article.endswith("said…")
    assert article(TEXT, json_ld(paid)).article == BODY


def test_real_french_pages_give_their_standfirsts_and_bodies(shared):
    folder, verdicts, scores = shared / "fixtures/orange_pages", Counter(), []
    for expected in map(json.loads, (folder / "expected.jsonl").read_text().splitlines()):
        found = parse_page((folder / f"pages/{expected['id']}.html").read_bytes())
        assert found.title == expected["title"]
        if found.summary:
            verdicts[found.summary == expected["summary"]] += 1
            assert found.summary[:60] not in found.article
        ours, theirs = (Counter(words(text, "fr")) for text in (found.article, expected["article"]))
        scores.append(200 * (ours & theirs).total() / (ours + theirs).total())
    assert verdicts[True] >= 15 and verdicts[False] <= 3
    assert sum(scores) / len(scores) >= 95


CHINESE = (
    "连日暴雨导致河水上涨，市政府周一宣布封闭城东老桥，所有车辆需绕行磨坊路。",
    "工程人员表示，两座桥墩下方的砂石已被冲走，维修工作预计持续到明年春天。",
    "附近商户担心客流减少，商会已向市政府申请减免三个月的摊位租金。",
)
HEADLINE = "暴雨致城东老桥封闭"


@pytest.mark.parametrize("paragraph", ["<div><span>{}</span></div>", "{}<br>", "<p>{}</p>"])
@pytest.mark.parametrize("texts", [PARAGRAPHS, CHINESE])
def test_a_line_break_in_the_source_is_none_on_the_page(paragraph, texts):
    wrapped = (text.replace(", ", ",\r\n  ").replace("，", "，\n") for text in texts)
    content = "".join(map(paragraph.format, wrapped))
    assert article(f"<div>{content}</div>").article == "\n".join(texts)


def test_a_line_break_stays_where_the_style_shows_it():
    assert article(f"<div style='white-space: pre-line'>{BODY}</div>").article == BODY


@pytest.mark.parametrize(
    "paragraph", ["<p>{}</p>", "<div>{}</div>", "<section><span>{}</span></section>"]
)
def test_a_short_chinese_story_is_an_article_and_one_paragraph_is_not(paragraph):
    assert parsed(f"<div>{''.join(map(paragraph.format, CHINESE))}</div>").article == "\n".join(
        CHINESE
    )
    with pytest.raises(Skipped, match="not an article"):
        parsed(f"<div>{paragraph.format(CHINESE[0])}</div>")


@pytest.mark.parametrize(
    ("title", "shown", "expected"),
    [
        (f"{HEADLINE}-河谷", f"<div>{HEADLINE}</div>", HEADLINE),
        (f"{HEADLINE}-Valley", f"<span>{HEADLINE}</span>", HEADLINE),
        (f"{HEADLINE}_本地_河谷", "", HEADLINE),
        (f"{HEADLINE}_本地_河谷新闻-The Valley", "", HEADLINE),
        (f"{HEADLINE}--社会--河谷网", "", HEADLINE),
        (f"{HEADLINE}-河谷新闻网", "", HEADLINE),
        ("北京-上海高铁今日停运", "<div>北京</div>", "北京-上海高铁今日停运"),
        ("Bridge shut-Valley", f"<div>{TITLE}</div>", TITLE),
        ("Covid-19 cases rise", "<div>Covid</div>", "Covid-19 cases rise"),
    ],
)
def test_the_title_loses_a_name_that_no_space_sets_apart(title, shown, expected):
    assert parsed(f"{shown}<div>{TEXT}</div>", f"<title>{title}</title>{ARTICLE}").title == expected


@pytest.mark.parametrize(
    "title",
    ["Le pont est « fermé »", "« Fermé » dit le maire", 'Mayor says "no" to ferry', 'It is "shut"'],
)
def test_a_quotation_mark_does_not_end_a_title(title):
    head = meta("og:title", f"{title} - Valley Post") + meta("og:site_name", "Valley Post")
    assert parsed(f"<article><h2>Fermé</h2>{TEXT}</article>", head).title == title


SLOGAN = "Local news, sport and opinion since 1902"


@pytest.mark.parametrize(
    ("content", "head", "summary"),
    [
        (TEXT, json_ld({"@type": "WebSite", "description": SLOGAN}), None),
        (f"<p class='standfirst'>{STANDFIRST}</p>{TEXT}", "", STANDFIRST),
        (TEXT, meta("og:description", "Repairs take until spring."), "Repairs take until spring."),
    ],
)
def test_a_slogan_gives_way_where_the_page_itself_shows_it_to_be_one(content, head, summary):
    assert article(content, meta("description", SLOGAN) + head).summary == summary


def test_what_unrelated_pages_share_is_the_sites_and_what_updates_share_is_theirs():
    site = {"summary": SLOGAN, "keyphrases": ("news", "sport", "bridge")}
    own = {"summary": "Heavy rain shut the old bridge.", "keyphrases": ("rain", "piers", "roads")}
    section = {"summary": None, "keyphrases": ("Politics",)}
    stories = [
        *(Article("1", "en", body, **site) for body in (BODY, LATER[0])),
        *(Article("2", "en", f"{BODY} {more}", **own) for more in LATER),
        *(Article("3", "en", body, **section) for body in LATER),
    ]
    bare = [Article("1", "en", BODY), Article("1", "en", LATER[0])]
    assert list(without_site_wide_fields(stories)) == bare + stories[2:]


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ("暴雨 老桥　交通", ("暴雨", "老桥", "交通")),
        ("#rain #roads", ("rain", "roads")),
        ("rain roads council piers", ("rain", "roads", "council", "piers")),
        ("gravel from under two piers", ("gravel from under two piers",)),
        ("heavy rain, old bridge", ("heavy rain", "old bridge")),
    ],
)
def test_keywords_that_spaces_join_are_split(keywords, expected):
    assert article(TEXT, meta("keywords", keywords)).keyphrases == expected
