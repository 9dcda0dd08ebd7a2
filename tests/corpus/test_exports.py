"""Feeds, publishing systems' exports, and line-aligned files."""

import gzip
import json
import re
from dataclasses import replace

import pytest

from ringkas.corpus import Article, check_output, open_corpus, read_articles
from ringkas.errors import UserError
from tests.made_exports import (
    ATOM,
    BODY,
    GHOST,
    GHOST_POST,
    POST,
    RDF,
    RSS,
    TITLE,
    WORDPRESS_API,
    WXR,
    wxr,
    wxr_item,
)

TAGS = [{"name": "hujan"}, {"name": "AT&T"}]
SAME = {
    "wordpress.xml": WXR,
    "packed.wxr.gz": gzip.compress(WXR.encode()),
    "stray bytes.xml": "\ufeff\r\n " + WXR.replace("Hujan <a", "Hujan\x0b\x03 <a"),
    "undeclared prefix.xml": WXR.replace("<channel>", '<channel><atom:link rel="hub"/>'),
    "declared.xml": WXR.replace("UTF-8", "windows-1252").encode("cp1252"),
    "wide.xml": WXR.replace("UTF-8", "UTF-16").encode("utf-16"),
    "custom type.xml": wxr(wxr_item(1, "attachment", "inherit"), wxr_item(kind="news")),
    "pipe": WXR,
    "feed.rss": RSS,
    "old.rss": '<!DOCTYPE rss SYSTEM "rss-0.91.dtd">' + RSS.replace("é", "&eacute;"),
    "rdf.xml": RDF,
    "feed.atom": ATOM,
    "api.json": json.dumps([WORDPRESS_API]),
    "wordpress.com.json": json.dumps(
        {
            "found": 1,
            "posts": [
                {"ID": 7, "title": TITLE, "content": BODY, "excerpt": POST.summary}
                | {"URL": POST.url, "date": POST.date, "tags": {tag["name"]: tag for tag in TAGS}}
            ],
        }
    ),
    "database.json": json.dumps(
        {"ID": 7, "post_title": TITLE, "post_content": f'[caption id="a"]{BODY}[/caption]'}
        | {"post_excerpt": POST.summary, "post_date": POST.date, "url": POST.url, "tags": TAGS}
    ),
    "ghost.json": json.dumps({"db": [GHOST]}),
    "indented ghost.json": json.dumps({"db": [GHOST]}, indent=2, sort_keys=True),
    "ghost without db.json": json.dumps(GHOST),
    "ghost api.json": json.dumps({"posts": [GHOST_POST | {"tags": TAGS, "excerpt": "Hu"}]}),
}


@pytest.mark.parametrize("name", SAME)
def test_every_system_gives_the_same_post(read, name):
    assert read(name, SAME[name]) == [POST]


def test_what_is_left_out_is_counted(read, caplog):
    read("in.xml", WXR)
    for kind in ("attachment", "page", "draft", "password-protected"):
        assert f"{kind!r} (1)" in caplog.text


def test_columns_reach_categories_and_custom_fields(read):
    [post] = read("in.xml", WXR, columns={"keyphrases": "category", "summary": "meta:teaser"})
    assert post == replace(POST, keyphrases=("Kota",), summary="Awas.")


def test_a_feed_without_content_has_its_description_as_the_body(read):
    [post] = read("in.rss", re.sub("(?s)<c:encoded>.*</c:encoded>", "", RSS))
    assert post == replace(POST, article=POST.summary, summary=None)


def test_a_named_encoding_wins_over_the_declared_one(read):
    with pytest.raises(UserError, match="--encoding"):
        read("in.xml", WXR.encode("cp1252"))
    assert read("in.xml", WXR.encode("cp1252"), encoding="cp1252") == [POST]


def test_tag_ids_are_not_keyphrases(read, caplog):
    [post] = read("in.json", json.dumps([WORDPRESS_API | {"_embedded": None}]))
    [row] = read("in.csv", 'title.rendered,content.rendered,tags\nT,<p>B</p>,"[3, 4]"\n')
    assert (post, row) == (replace(POST, keyphrases=None), Article("1", "id", "B", "T"))
    assert caplog.text.count("?_embed") == 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.xml", WXR[:-30], "Not XML"),
        ("cut.atom", ATOM[:-9], "Not XML"),
        ("bare.rss", RSS.replace("AT&amp;T", "AT&T"), "line 5"),
        ("entity.rss", RSS.replace("AT&amp;T", "AT&nbsp;T"), "'nbsp' not defined, line 5"),
        ("empty.rss", "", "Not XML"),
        ("sitemap.xml", "<urlset/>", "root 'urlset'"),
        ("cut.json", json.dumps({"db": [GHOST]})[:-4], "Not valid JSON"),
    ],
)
def test_a_broken_export_is_refused(read, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(name, content)


@pytest.mark.parametrize("name", ["in.xml", "in.json"])
def test_an_export_may_be_larger_than_the_limit_on_a_record(read, monkeypatch, name):
    limit = 2**17
    for module in ("feeds", "json_records", "streams"):
        monkeypatch.setattr(f"ringkas.corpus.formats.{module}.MAX_RECORD_BYTES", limit)
    count = 2 * limit // len(wxr_item() if name == "in.xml" else json.dumps(GHOST_POST)) + 1
    ghost = {"db": [GHOST | {"data": GHOST["data"] | {"posts": [GHOST_POST] * count}}]}
    content = wxr(wxr_item() * count) if name == "in.xml" else json.dumps(ghost)
    assert len(content) > 2 * limit
    assert read(name, content) == [POST] * count


def test_in_a_folder_only_xml_that_is_a_feed_is_read(tmp_path, caplog):
    (tmp_path / "export.xml").write_text("\ufeff\n " + WXR)
    (tmp_path / "plugins.xml").write_text("\n\ufeff\ufeff" + WXR)
    (tmp_path / "wide.xml").write_text(WXR.replace("UTF-8", "UTF-16"), "utf-16")
    (tmp_path / "sitemap.xml").write_text("<urlset><feed/></urlset>")
    (tmp_path / "empty.xml").touch()
    (tmp_path / "junk.xml").write_bytes(b"\xff\0&<")
    assert list(read_articles(tmp_path, language="id")) == [POST] * 3
    assert "not read: 'empty.xml', 'junk.xml', 'sitemap.xml'" in caplog.text


@pytest.mark.parametrize("suffixes", [(".source", ".target"), (".src", ".tgt")])
def test_line_aligned_files_are_read_as_pairs(tmp_path, caplog, suffixes):
    bodies, summaries = (tmp_path / f"val{suffix}" for suffix in suffixes)
    bodies.write_text("A\u2028a.\n\n\nC.\n\n")
    summaries.write_text("\ufeffa\r\nb\r\n\r\nc")
    pairs = [("A\u2028a.", "a"), ("", "b"), ("C.", "c")]
    corpus = open_corpus(tmp_path, language="en")
    sources = [read_articles(path, language="en") for path in (bodies, summaries, tmp_path)]
    for articles in (*sources, corpus.read("dev")):
        assert [(each.article, each.summary) for each in articles] == pairs
    assert not caplog.text
    with pytest.raises(UserError, match="also an input"):
        check_output(summaries, bodies)

    before = corpus.fingerprint()
    summaries.write_text("a\nb\n")
    assert corpus.fingerprint() != before
    with pytest.raises(UserError, match="line 4: The other file has ended"):
        next(read_articles(bodies))
    summaries.unlink()
    assert [each.summary for each in read_articles(bodies, language="en")] == [None, None]


DATABASE_POST = {"ID": 8, "post_content": "Draf.", "post_status": "publish", "post_type": "post"}
PREVIEW = GHOST_POST | {"html": "<p>Hujan</p>", "visibility": "paid"}
NOT_WHOLE = [
    WORDPRESS_API | {"status": "draft"},
    WORDPRESS_API | {"status": "private"},
    WORDPRESS_API | {"status": "publish", "type": "page"},
    WORDPRESS_API | {"content": {"rendered": "", "protected": True}},
    {"content.rendered": "Draf.", "status": "future"},
    {"ID": 8, "URL": "/8", "content": "Draf.", "status": "pending"},
    DATABASE_POST | {"post_status": "inherit", "post_type": "revision"},
    DATABASE_POST | {"post_password": "x"},
    PREVIEW,
    PREVIEW | {"access": False},
    {"html": "", "access": False},
    GHOST_POST | {"status": "scheduled"},
    {"introtext": "Dibuang.", "state": -2},
]


@pytest.mark.parametrize("other", NOT_WHOLE)
def test_only_whole_published_posts_are_read_from_an_api_or_a_database(read, caplog, other):
    assert read("in.json", json.dumps([other, WORDPRESS_API, other])) == [POST]
    assert "(2)" in caplog.text


@pytest.mark.parametrize("sign", [{"access": True}, {"status": "published"}])
def test_a_paid_post_is_read_where_ghost_gives_all_of_it(read, sign):
    assert read(
        "in.json", json.dumps(GHOST_POST | {"visibility": "paid", "tags": TAGS} | sign)
    ) == [POST]


def test_a_draft_is_read_from_a_named_file_with_nothing_published(read, tmp_path):
    assert read("in.json", json.dumps([WORDPRESS_API | {"status": "draft"}, PREVIEW])) == [POST]
    assert list(read_articles(tmp_path)) == []


def test_a_status_means_nothing_in_a_table_of_unknown_origin(read):
    assert len(read("in.csv", "text,status\nA,draft\nB,publish\n")) == 2


@pytest.mark.parametrize(
    "excerpt",
    [
        {"rendered": "<p>Hujan menutup jembatan. Feri [&hellip;]</p>"},
        {"rendered": '<p>Hujan menutup&hellip; <a href="/7">Continue reading Banjir</a></p>'},
        {"rendered": "<p>Hujan menutup jembatan. Feri &amp; café ramai.</p>"},
        {"rendered": "<p>Hujan menutup jembatan.</p>", "raw": ""},
    ],
)
def test_an_excerpt_that_wordpress_cut_from_the_body_is_no_summary(read, excerpt):
    assert read("in.json", json.dumps(WORDPRESS_API | {"excerpt": excerpt})) == [
        replace(POST, summary=None)
    ]


def test_an_editors_excerpt_may_end_in_an_ellipsis(read):
    assert read("in.rss", RSS.replace(POST.summary, "Lalu?…"))[0].summary == "Lalu?…"
    assert read("in.rss", RSS.replace(POST.summary, "Hujan menutup […]"))[0].summary is None


@pytest.mark.parametrize(
    "embed",
    [
        '<!-- wp:embed {"url":"https://video.example/1"} --><figure class="wp-block-embed">'
        '<div class="wp-block-embed__wrapper">\nhttps://video.example/1\n</div></figure>',
        "<!-- wp:core-embed/vimeo -->https://video.example/1<!-- /wp:core-embed/vimeo -->",
        "\nhttps://video.example/1\n",
    ],
)
def test_the_address_of_an_embed_is_no_prose(read, embed):
    assert read("in.xml", WXR.replace(BODY, embed + BODY)) == [POST]


def test_an_embed_is_dropped_in_any_format_and_an_address_in_a_sentence_stays(read):
    body = '<div class="wp-block-embed__wrapper">https://a.example</div><p>Di https://b.example</p>'
    assert read("in.json", json.dumps({"text": body}))[0].article == "Di https://b.example"


@pytest.mark.parametrize(
    ("content", "body"),
    [
        ('<content type="text">&lt;b>B&lt;/b> &amp;amp;</content>', "<b>B</b> &amp;"),
        ('<content type="text/plain">&lt;p>B&lt;/p></content>', "<p>B</p>"),
        ("<content>Use &lt;b>B&lt;/b></content>", "Use <b>B</b>"),
        ("<content>&lt;p>B&lt;/p></content>", "B"),
        ('<content type="html">&lt;b>B&lt;/b></content>', "B"),
        ('<content type="application/pdf">JVBERi0xLjQ=</content>', ""),
        ('<content type="image/png">iVBORw0KGgo=</content><summary>S</summary>', "S"),
    ],
)
def test_atoms_content_is_read_as_its_type_says(read, content, body):
    entry = f"<entry><title>&lt;i>T&lt;/i></title>{content}</entry>"
    [post] = read("in.atom", f'<feed xmlns="http://www.w3.org/2005/Atom">{entry}</feed>')
    assert (post.title, post.article) == ("<i>T</i>", body)


def test_joomlas_two_halves_are_one_body(read):
    content = (
        "IntroText,FullText,state,metakey,language,images\n"
        '<p>A</p>,<p>B</p>{loadposition ad},1,"a, b",*,"{""image_intro"":""""}"\n'
        "<p>C</p>,,2,c,*,\n<p>Draf.</p>,,0,,*,\n"
    )
    assert read("in.csv", content) == [
        Article("1", "id", "A\nB", keyphrases=("a", "b")),
        Article("2", "id", "C", keyphrases=("c",)),
    ]
    first, _ = read("in.csv", content, columns={"summary": "introtext"})
    assert (first.summary, first.article) == ("A", "B")
