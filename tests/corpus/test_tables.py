"""CSV, TSV, workbooks, Parquet and JSON documents, as people save them."""

import csv
import datetime
import gzip
import io
import json
import unicodedata
import zipfile
from dataclasses import replace

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringkas.corpus import Article
from ringkas.errors import UserError

HEADER = ["id", "title", "text", "description", "keywords"]
ROWS = [
    ["7", "Café; baru", '"Buka," kata\tAni.\nWarga | senang.', "Kafé buka", "kafé; Kota, Tua"],
    ["8", "Hujan", "Hujan di São Paulo.", "Deras", "Washington, D.C."],
    ["9", "Kapal", "Kapal tiba.", "", ""],
]
ARTICLES = [
    Article("7", "id", ROWS[0][2], "Café; baru", "Kafé buka", ("kafé", "Kota, Tua")),
    Article("8", "id", ROWS[1][2], "Hujan", "Deras", ("Washington, D.C.",)),
    Article("9", "id", "Kapal tiba.", "Kapal"),
]
RECORDS = [{key: cell or None for key, cell in zip(HEADER, row, strict=True)} for row in ROWS]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def as_parquet(records):
    data = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), data)
    return data.getvalue()


SAME = {
    "clean.csv": as_csv(),
    "semicolons.csv": as_csv(delimiter=";"),
    "bars.csv": as_csv(delimiter="|"),
    "tabs.csv": as_csv(delimiter="\t"),
    "tabs.TSV": as_csv(delimiter="\t"),
    "tabs.txt": as_csv(delimiter="\t"),
    "pipe": as_csv(),
    "quoted.csv": "\ufeff" + as_csv(quoting=csv.QUOTE_ALL),
    "crlf.csv": as_csv().replace("\n", "\r\n"),
    "cr.csv": as_csv(lineterminator="\r"),
    "empty rows.csv": as_csv([[], [""] * 5, HEADER, [], ROWS[0], [" "] * 5, *ROWS[1:], []]),
    "title.csv": 'sep=;\nNews, "May, 2024\nContent\nDate;today\n\n' + as_csv(delimiter=";"),
    "case.csv": as_csv([[" ID", "Headline ", "Full Text", "SUMMARY", "Tags"], *ROWS]),
    "decomposed.csv": unicodedata.normalize("NFD", as_csv()),
    "float ids.csv": as_csv([HEADER, *([f"{row[0]}.0", *row[1:]] for row in ROWS)]),
    "nulls.csv": as_csv([HEADER, *ROWS[:2], [*ROWS[2][:3], "NULL", "\\N"]]),
    "total.csv": as_csv([[*HEADER, "views"], *ROWS, ["Total", "", "", "", "", "1,200"]]),
    "padded.csv": as_csv([HEADER, *([row[0], f"{row[1]} ", *row[2:]] for row in ROWS)]),
    "short row.csv": as_csv([HEADER, *ROWS[:2], ROWS[2][:3]]),
    "index.csv": as_csv([["", *HEADER, ""], *([n, *row, ""] for n, row in enumerate(ROWS))]),
    "joined.csv": as_csv([HEADER, ROWS[0]]) + "\ufeff" + as_csv([HEADER, *ROWS[1:]]),
    "packed.csv.gz": gzip.compress(as_csv().encode()),
    "lines.jsonlines": "\n".join(map(json.dumps, RECORDS)),
    "empty rivals.csv": as_csv(
        [["article", "body", "summary", *HEADER], *(["", " ", "NULL", *row] for row in ROWS)]
    ),
    "empty rivals.json": json.dumps([{"article": "", "keyphrases": []} | each for each in RECORDS]),
    "empty rivals.parquet": as_parquet([{"body": "", "summary": None} | each for each in RECORDS]),
    "array.json": json.dumps(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2).replace("null", "NaN"),
    "one by one.jsonl": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "wrapped.json": json.dumps({"title": "Feed", "items": RECORDS}, indent=1),
    "table.parquet": as_parquet([record | {"id": float(record["id"])} for record in RECORDS]),
    "book.xlsx": as_xlsx(
        notes=[["column", "meaning"], ["text", "the body"]],
        first=[["May's news"], [], [None, *HEADER], [None, 7, *ROWS[0][1:]]],
        hidden=[HEADER, ROWS[0]],
        second=[HEADER, ROWS[1], [], [9.0, *ROWS[2][1:3], "#N/A"]],
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_articles_give_the_same_result(read, name):
    assert read(name, SAME[name]) == ARTICLES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "gb18030"])
@pytest.mark.parametrize("name", ["clean.csv", "array.json"])
def test_another_encoding_is_refused_until_it_is_named(read, name, encoding):
    text = as_csv() if name == "clean.csv" else json.dumps(RECORDS, ensure_ascii=False)
    with pytest.raises(UserError, match=r"Not UTF-8.*--encoding"):
        read(name, text.encode(encoding))
    assert read(name, text.encode(encoding), encoding=encoding) == ARTICLES


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a, b", "c"], [("a", "b"), ("c",)]),
        (["a | b; c", "d|e"], [("a", "b; c"), ("d", "e")]),
        (["Paris, Texas", "a;b;"], [("Paris, Texas",), ("a", "b")]),
        (["a\nb, c", "d"], [("a", "b, c"), ("d",)]),
        (["a;\nb"], [("a", "b")]),
        (["Rp 1,5 juta, b"], [("Rp 1,5 juta", "b")]),
        (["2019,2020,b"], [("2019", "2020", "b")]),
        (
            ["暴雨 老桥　5G", "iPhone 15 手机", "交通"],
            [("暴雨", "老桥", "5G"), ("iPhone 15", "手机"), ("交通",)],
        ),
        (["山田 太郎、東京", "大阪"], [("山田 太郎", "東京"), ("大阪",)]),
        (
            ["#a #b", "#c#d e", "#暴雨# #老桥#", "#f, #g", "#h"],
            [("a", "b"), ("c", "d e"), ("暴雨", "老桥"), ("f", "g"), ("h",)],
        ),
        (["#MeToo, a", "C#, F#", "#1 hit"], [("#MeToo", "a"), ("C#", "F#"), ("#1 hit",)]),
        (["Bank of England", "b", "c d"], [("Bank of England",), ("b",), ("c d",)]),
        (["经济，中国、日本"], [("经济", "中国", "日本")]),
        (["a,b"] * 10 + ["AT&amp;T,c"], [("a", "b")] * 10 + [("AT&T", "c")]),
        (['["a; b", "c"]', "[]", '"d, e", "f"'], [("a; b", "c"), (), ("d, e", "f")]),
        (["""['a, b', "Qur'an", 2024, None]"""], [("a, b", "Qur'an", "2024")]),
        (["['a b' 'c'\n 'd']", "('e',)"], [("a b", "c", "d"), ("e",)]),
        (['c("a, b", \n"c\\"")', "character(0)", "list()"], [("a, b", 'c"'), (), ()]),
        (["Paris, Texas", 'c(x = "a", NA, `y z` = "b")'], [("Paris, Texas",), ("a", "b")]),
        (['list(c("a", "b"))', 'list("c", 7L)', "c(x)"], [("a", "b"), ("c", "7"), ("c(x)",)]),
        (['{a,"b, c"}', "[d, e]", "[Video] f"], [("a", "b, c"), ("d", "e"), ("[Video] f",)]),
    ],
)
def test_keyphrases_are_split_by_what_the_whole_file_uses(read, cells, expected):
    content = as_csv([["text", "tags"], *(["x", cell] for cell in cells)])
    assert [article.keyphrases for article in read("in.csv", content)] == expected


@pytest.mark.parametrize("cells", [["a; b", "c, d, e"], ["a; b", "c | d"], ["a; b | c"]])
def test_mixed_separators_are_refused_until_one_is_named(read, cells):
    content = as_csv([["text", "tags"], *(["x", cell] for cell in cells)])
    with pytest.raises(UserError, match="--keyphrase-separator"):
        read("in.csv", content)
    assert read("in.csv", content, keyphrase_separator=";")[0].keyphrases[0] == "a"


@pytest.mark.parametrize("cells", [["a b  c", "d e"], ["a b c d"]])
def test_tags_that_spaces_may_join_are_refused_until_a_separator_is_named(read, cells):
    content = as_csv([["text", "tags"], *(["x", cell] for cell in cells)])
    with pytest.raises(UserError, match=r"'a b.*joined by spaces"):
        read("in.csv", content)
    assert read("in.csv", content, keyphrase_separator=" ")[0].keyphrases[:3] == ("a", "b", "c")
    assert read("in.csv", content, keyphrase_separator=";")[0].keyphrases == (cells[0],)


def test_a_named_separator_leaves_hashtags_as_they_are(read):
    [article] = read("in.csv", "text,tags\nx,#a #b;#c\n", keyphrase_separator=";")
    assert article.keyphrases == ("#a #b", "#c")


@pytest.mark.parametrize("name", ["in.csv", "in.json", "in.xlsx", "in.parquet"])
def test_columns_settle_unknown_names_and_a_misspelt_one_is_refused(read, name):
    rows = [["Judul", "Isi", "Jenis"], ["Hujan", "Hujan turun.", "text"]]
    records = [dict(zip(*rows, strict=True))]
    content = {
        "in.csv": as_csv(rows),
        "in.json": json.dumps(records),
        "in.xlsx": as_xlsx(news=rows),
        "in.parquet": as_parquet(records),
    }[name]
    with pytest.raises(UserError, match=r"no body.*--column article=NAME.*'Judul', 'Isi'"):
        read(name, content)
    expected = Article("1", "id", "Hujan turun.", "Hujan")
    assert read(name, content, columns={"article": "isi", "Title": "JUDUL"}) == [expected]
    for columns in ({"article": "isu"}, {"article": "isi", "title": "isu"}):
        with pytest.raises(UserError, match=r"no column 'isu'.*'Judul'"):
            read(name, content, columns=columns)


def test_two_likely_bodies_stop_a_table_and_get_a_notice_in_json(read, caplog):
    with pytest.raises(UserError, match=r"Both 'text' and 'body'.*--column article="):
        read("in.csv", "body,text\na,b\n")
    assert read("in.csv", "body,text\na,b\n", columns={"article": "body"})[0].article == "a"
    assert read("in.jsonl", '{"body": "a", "text": "b"}')[0].article == "b"
    assert "'body' is not read" in caplog.text


def test_a_field_can_be_left_out_or_take_another_fields_column(read):
    [article] = read("in.csv", "id,text,title\n5,a,b\n", columns={"id": "", "summary": "title"})
    assert article == Article("1", "id", "a", summary="b")


def test_an_abstract_is_the_summary_beside_a_body_even_an_empty_one(read):
    first, second = read("in.csv", "text,abstract\na,b\n,c\n")
    assert (first.article, first.summary, second.article, second.summary) == ("a", "b", "", "c")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.csv", "id,text\n1,a\n2,b, c\n", "line 3: The row has 3 cells"),
        ("in.csv", 'id,text\n1,"a\n2,b\n', "line 2: A quoted cell"),
        ("in.csv", 'id,text\n1,"a \\"b\\""\n', "line 2: A quoted cell"),
        ("in.csv", "text,id,text\na,1,b\n", "Two columns are named 'text'"),
        ("in.csv", "1,Hujan turun.\n2,Kapal tiba.\n", "A header row must"),
        ("in.csv", "1,Hujan turun di kota.,Article\n2,Kapal tiba.,Review\n", "A header row must"),
        ("in.csv", ",TI,AB,DT\n0,Hujan,Deras,Article\n1,a,b,c\n", "found: 'TI', 'AB', 'DT'"),
        ("in.csv", "no,isi,a,b\n1,Deras,Text,Summary\n2,a,b,c\n", "found: 'no', 'isi'"),
        ("in.csv", 'judul,isi\nHujan,"Deras.\nContent\nLagi."\n', "found: 'judul', 'isi'"),
        ("in.csv", 'text,tags\na,"c(""b"", ""c"\n', "cut short or malformed"),
        ("in.tsv", 'id\ttext\n1\t"Satu.\nDua.\n', "line 2: A quoted cell"),
        ("in.json", '[{"text": "a"},\n{"text": "b"}', "array never ends"),
        ("in.json", '[{"text": "a"},\n\n{"text": b}]', "line 3: Not valid JSON"),
        ("in.json", '[{"text": "a"},\n{"isi": "b"}]', "line 2, record 2: .*no body"),
        ("in.json", '{"isi": "a", "comments": [{"text": "b"}]}', "no body"),
        ("in.json", '{"text": {"0": "a"}}', "holds an object"),
        # The bytes are in the test's id, which parallel workers must agree on.
        ("in.csv.gz", gzip.compress(b"text\na\n", mtime=0)[:-4], "Not a gzip file"),
        ("in.xlsx", "text\na\n", "Not a workbook"),
        ("in.parquet", "text\na\n", "Not a Parquet file"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(name, content)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"isi": "article"}}, "Unknown field 'isi'"),
        ({"columns": ["isi"]}, "must be like"),
        ({"encoding": "latin-99"}, "Unknown encoding"),
        ({"encoding": "zlib"}, "Unknown encoding"),
    ],
)
def test_a_wrong_option_is_refused(read, options, cause):
    with pytest.raises(UserError, match=cause):
        read("in.csv", as_csv(), **options)


def test_a_row_of_totals_gets_a_notice_and_an_article_may_be_named_total(read, caplog):
    content = "title,text,views\nTotal,Oil prices rose.,3\nTotal,,\nTOTAL:,,3\n"
    assert [article.title for article in read("in.csv", content)] == ["Total", "Total"]
    assert "line 4: Here and below, a row of totals" in caplog.text


def test_tsv_without_quoting_keeps_its_quotation_marks(read):
    articles = read("in.tsv", 'id\ttext\n1\t"Siap," kata dia.\n2\tLayar 5" saja.\n')
    assert [article.article for article in articles] == ['"Siap," kata dia.', 'Layar 5" saja.']


@pytest.mark.parametrize("name", ["in.csv", "in.json"])
def test_a_cell_may_be_long_and_span_lines(read, name):
    bodies = ["é, a\n" * 60_000, "b" * 600_000, "c"]
    rows, records = [["text"], *zip(bodies)], [{"text": body} for body in bodies]
    articles = read(name, as_csv(rows) if name == "in.csv" else json.dumps(records))
    assert [article.article for article in articles] == bodies


def test_a_workbook_gives_dates_line_breaks_and_formulas_as_they_are_shown(read):
    day = datetime.datetime(2024, 1, 31)
    book = as_xlsx(news=[["text", "title", "date"], ["a_x000D_\nb", "=B1", day]])
    unsaved = Article("1", "id", "a\nb", "=B1", date="2024-01-31")
    assert read("in.xlsx", book) == [unsaved]
    with (
        zipfile.ZipFile(io.BytesIO(book)) as old,
        zipfile.ZipFile(data := io.BytesIO(), "w") as new,
    ):
        for part in old.namelist():
            content = old.read(part).replace(b'<c r="B2">', b'<c r="B2" t="str"><v>title</v>')
            new.writestr(part, content)
    assert read("in.xlsx", data.getvalue()) == [replace(unsaved, title="title")]


def test_letters_that_nfc_would_replace_are_kept(read):
    name = "\ufa19\u0958"  # A variant ideograph, and Devanagari's QA.
    assert read("in.txt", f"{name} e\u0301")[0].article == f"{name} é"


@pytest.mark.parametrize("text", ["Jakarta, ID\nIsi.", "Body, mind, soul\nIsi."])
def test_a_text_that_opens_with_a_list_is_no_table(read, text):
    assert read("in.txt", text) == [Article("1", "id", text)]


def test_an_abstract_is_the_body_if_the_full_text_is_always_empty(read):
    records = [{"abstract": "a", "fulltext": ""}, {"abstract": "b", "fulltext": None}]
    expected = [Article("1", "id", "a"), Article("2", "id", "b")]
    assert read("in.json", json.dumps(records)) == expected
    assert read("in.csv", "abstract,fulltext\na,\nb,\n") == expected
    assert read("in.csv", "abstract,fulltext\na,\nb,c\n")[0].summary == "a"
    named = read("in.csv", "abstract,fulltext\na,\n", columns={"article": "fulltext"})
    assert named == [Article("1", "id", "", summary="a")]


def test_scopus_gives_the_authors_keywords_and_no_placeholder(read):
    rows = [
        ["Title", "Source title", "Abstract", "Index Keywords", "Author Keywords", "Document Type"],
        ["T", "Journal", "Body.", "Masonry", "bridges, stone; floods", "Article"],
        ["U", "Journal", "[No abstract available]", "Rivers", "", "Article"],
    ]
    assert read("scopus.csv", as_csv(rows)) == [
        Article("1", "id", "Body.", "T", keyphrases=("bridges, stone", "floods")),
        Article("2", "id", "", "U"),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [["A", '"Open'], ["B", "Plain."], ["C", 'Closed."'], ["D", "Last."]],
        [["A", '"Open'], ["B", 'He said "so" twice.'], ["C", '"Open again'], ["D", "Last."]],
        [['"Open', 'Closed."'], ["B", '"Never closed'], ["C", "Last."]],
    ],
)
def test_an_opening_quote_in_unquoted_tsv_swallows_no_rows(read, rows):
    articles = read("in.tsv", "\n".join(map("\t".join, [["title", "text"], *rows])))
    assert [[article.title, article.article] for article in articles] == rows


def test_a_quoted_tsv_cell_may_span_lines_and_a_doubtful_one_gets_a_notice(read, caplog):
    [article] = read("in.tsv", 'id\ttext\n1\t"One.\n\tTwo."\n')
    assert (article.article, caplog.text) == ("One.\n\tTwo.", "")
    read("in.tsv", 'id\ttext\n1\t"One.\n2\n3\tThree."\n')
    assert "line 2: A double quote joins lines" in caplog.text


def test_parquet_dates_that_python_cannot_hold_are_read(read):
    moment = pa.array([1706659200_123456789], pa.timestamp("ns"))
    tag = pa.StructArray.from_arrays([pa.array(["a"]), moment], ["name", "created"])
    dates = {
        "2024-01-31T00:00:00.123456": moment,
        "2024-01-31T00:00:00.123456+00:00": moment.cast(pa.timestamp("ns", "UTC")),
        "10000-01-01 00:00:00.000": pa.array([253402300800_000], pa.timestamp("ms")),
    }
    for expected, date in dates.items():
        columns = {"text": ["b"], "date": date, "tags": pa.ListArray.from_arrays([0, 1], tag)}
        pq.write_table(pa.table(columns), data := io.BytesIO())
        [article] = read("in.parquet", data.getvalue())
        assert (article.date, article.keyphrases) == (expected, ("a",))
