"""Nested records: wrappers, paths and joins in `--column`, and texts and tags as objects."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringkas.corpus import Article, convert_corpus, read_articles
from ringkas.errors import UserError

STORY = {"title": "T", "text": "B"}
PLAIN = Article("1", "id", "B", "T")
NESTED = {
    "head": {"main title": "T"},
    "fields": {"lead": "<p>A &lt;b&gt;a&lt;/b&gt;</p>", "blocks": [{"t": "B"}, {}, {"t": "C"}]},
    "topics": [{"kind": "place", "of": "Solo, Jawa"}, {"kind": "desk", "of": "Kota"}],
}
PATHS = {
    "title": 'head."main title"',
    "article": "fields.lead + fields.blocks[].t",
    "keyphrases": "topics[?kind=='place'].of",
}
REACHED = Article("1", "id", "A <b>a</b>\nB\nC", "T", keyphrases=("Solo, Jawa",))


def as_csv(record, spell):
    cells = (spell(value).replace('"', '""') for value in record.values())
    return ",".join(record).upper() + '\n"' + '","'.join(cells) + '"\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.json", json.dumps(NESTED)),
        ("in.json", json.dumps({"response": {"status": "ok", "results": [NESTED]}})),
        ("in.json", json.dumps({"ok": True, "berita": [NESTED], "iklan": [{"a": 1}]})),
        ("in.csv", "Export\n" + as_csv(NESTED, json.dumps)),
        ("in.csv", as_csv(NESTED, repr)),
    ],
)
def test_paths_reach_into_records_and_into_cells(read, name, content):
    assert read(name, content, columns=PATHS) == [REACHED]


def test_paths_reach_into_parquet_and_use_their_columns(tmp_path):
    pq.write_table(pa.Table.from_pylist([NESTED | {"more": 1}]), tmp_path / "in.parquet")
    output = tmp_path / "out.jsonl"
    counts = convert_corpus(tmp_path / "in.parquet", output, columns=PATHS, language="id")
    assert (list(read_articles(output)), counts.unused_columns) == ([REACHED], {"more": 1})


@pytest.mark.parametrize("join", ["Lead Text+text", '["lead text", text]'])
def test_joined_columns_skip_empty_cells(read, join):
    content = "lead text,text,tags,desk\nA,<p>B</p>,a; b,b; c\n,C,,d\nD,,,\n"
    found = read("in.csv", content, columns={"article": join, "keyphrases": "tags+desk"})
    expected = [("A\nB", ("a", "b", "c")), ("C", ("d",)), ("D", ())]
    assert [(each.article, each.keyphrases) for each in found] == expected


def test_a_column_that_joins_the_body_is_not_also_the_summary(read):
    [found] = read("in.csv", "description,text\nA,B\n", columns={"article": "description+text"})
    assert (found.article, found.summary) == ("A\nB", None)


def test_a_columns_own_name_wins_over_a_path_or_a_join(read):
    record = {"a.b": "B", "a": {"b": "no"}, "c+d": "T", "c": "no", "d": "no"}
    assert read("in.json", json.dumps(record), columns={"article": "a.b", "title": "c+d"}) == [
        PLAIN
    ]


def test_a_path_may_be_missing_from_some_records(read):
    records = [{"f": {"a": "A"}, "tags": []}, {"f": {"b": "B"}, "tags": []}]
    found = read(
        "in.json", json.dumps(records), columns={"article": "f.b", "keyphrases": "tags[].x"}
    )
    assert [(each.article, each.keyphrases) for each in found] == [("", ()), ("B", ())]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({}, r"no body.*a path, such as: .*'fields.blocks\[\].t'"),
        ({"article": "fields"}, "holds an object.*'fields.lead'"),
        ({"article": "fields.leed"}, "no column 'fields.leed'.*'fields.lead'"),
        ({"article": "fields.lead+rest"}, "no column 'rest'"),
        ({"article": "fields.lead["}, r"no column 'fields.lead\['"),
        ({"article": "fields.lead", "keyphrases": "topics[].off"}, r"no column 'topics\[\].off'"),
        ({"article": "join(' ', fields)"}, "line 1: The path .* fails"),
    ],
)
def test_a_wrong_path_is_refused_with_the_right_ones(read, columns, cause):
    with pytest.raises(UserError, match=cause):
        read("in.json", json.dumps(NESTED), columns=columns)


@pytest.mark.parametrize(
    "wrapper",
    [
        {"title": "Feed", "authors": [{"name": "Desk"}], "items": [STORY]},
        {"tags": [{"name": "a"}], "posts": [STORY], "results": []},
        {"status": "OK", "response": {"docs": [STORY], "meta": {"hits": 1}}},
        {"data": {"posts": {"nodes": [STORY]}}},
        {"content": [STORY], "last": True},
        {"count": 1, "berita": [STORY], "links": [{"rel": "next"}]},
    ],
)
def test_the_list_with_bodies_holds_the_articles(read, wrapper):
    assert read("in.json", json.dumps(wrapper)) == [PLAIN]


def test_the_empty_last_page_of_an_api_holds_no_articles(read):
    assert read("in.json", '{"posts": [], "meta": {"page": 9}}') == []


@pytest.mark.parametrize(
    ("record", "columns", "cause"),
    [
        ({"items": [STORY], "posts": [STORY]}, {}, "Several lists.*'items', 'posts'"),
        ({"title": "T", "sections": [STORY, STORY]}, {}, "no body"),
        ({"data": [STORY, STORY]}, {"article": "data[].text"}, "no column.*'title', 'text'"),
        ({"paragraphs": [{"text": "A"}]}, {}, r"holds a list.*'paragraphs\[\].text'"),
        ({"body": [{"value": "A"}, {"value": "B"}]}, {}, r"holds a list.*'body\[\].value'"),
    ],
)
def test_articles_are_neither_merged_nor_cut_into_parts(read, record, columns, cause):
    with pytest.raises(UserError, match=cause):
        read("in.json", json.dumps(record), columns=columns)


@pytest.mark.parametrize(
    "record",
    [
        {
            "headlines": [{"role": "short", "value": "t"}, {"role": "main", "value": "T"}],
            "bodies": [
                {"contenttype": "text/html", "value": "<p>B</p>"},
                {"contenttype": "text/plain", "value": "B"},
            ],
        },
        {"title": [{"value": "T"}], "body": [{"value": "<p>B</p>", "format": "basic_html"}]},
        {"headline": {"main": "T", "kicker": "K"}, "body_html": "<p>B</p>"},
    ],
    ids=["ninjs", "Drupal", "New York Times"],
)
def test_a_text_in_an_object_needs_no_path(read, record):
    assert read("in.json", json.dumps(record)) == [PLAIN]


@pytest.mark.parametrize(
    "tag",
    [
        {"rank": 1, "name": "glocations", "value": "Kota Tua"},
        {"name": "Kota Tua", "value": "kota-tua"},
        {"name": "Kota Tua", "value": "12"},
        {"name": "Kota Tua", "value": 0.5},
        {"label": "Kota Tua", "value": "kt"},
        {"name": None, "value": "Kota Tua"},
        {"id": 3, "title": "Kota Tua"},
    ],
)
def test_a_tag_object_gives_the_tag_and_not_its_kind_or_id(read, tag):
    assert read("in.json", json.dumps(STORY | {"tags": [tag]}))[0].keyphrases == ("Kota Tua",)
