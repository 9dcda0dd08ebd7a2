import csv
import io
import json
import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import (
    Article,
    Prediction,
    check_output,
    convert_corpus,
    read_articles,
    write_articles,
)
from ringkas.corpus.article import Image
from ringkas.errors import UserError
from ringkas.text import LANGUAGES

PREDICTION = Article("1", "hi", summary="", keyphrases=("भारत",))
# Whatever a format gives a meaning to, beside any other text.
AWKWARD = [
    "'",
    '"',
    "=",
    "-1",
    "\r",
    "\n",
    "\r\n",
    "\t",
    " ",
    ",",
    ";",
    "[",
    "NULL",
    "7.0",
    "\0",
    "\\",
    "<title>a</title>",
    "&amp;",
    "#a #b",
]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=5), max_size=4).map(
    lambda parts: unicodedata.normalize("NFC", "".join(parts))
)
OPTIONAL_FIELDS = ("title", "summary", "url", "date", "english_url")
ARTICLES = st.builds(
    Article,
    id=TEXT.map(str.strip).filter(bool),
    language=st.sampled_from(LANGUAGES),
    article=TEXT,
    keyphrases=st.none() | st.lists(TEXT.filter(str.strip), max_size=3).map(tuple),
    images=st.lists(st.builds(Image, TEXT, TEXT), max_size=2).map(tuple),
    **dict.fromkeys(OPTIONAL_FIELDS, st.none() | TEXT),
)


@given(st.lists(ARTICLES, max_size=3))
def test_any_articles_survive_writing_and_reading(tmp_path_factory, articles):
    for suffix in (".jsonl", ".jsonl.gz", ".csv", ".tsv", ".parquet"):
        path = tmp_path_factory.getbasetemp() / "new folder" / f"round trip{suffix}"
        assert write_articles(iter(articles), path) == len(articles)
        assert list(read_articles(path, require_body=False)) == articles, suffix


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_text_that_quotes_html_is_written_and_read_back_as_it_is(tmp_path, suffix):
    text = "Write <script>a()</script> or &amp;."
    quoting = Article("1", "en", text, text, "", (text,), "/?a&amp;b", images=(Image("a", text),))
    write_articles([quoting], tmp_path / f"one{suffix}")
    counts = convert_corpus(tmp_path / f"one{suffix}", tmp_path / "two.jsonl")
    assert (list(read_articles(tmp_path / "two.jsonl")), counts.unused_columns) == ([quoting], {})
    assert json.loads((tmp_path / "two.jsonl").read_text())["article"] == text


def test_a_column_named_verbatim_counts_in_any_case_if_it_lists_fields(read):
    assert read("in.csv", "Article,VERBATIM\n<p>B</p>,article\n")[0].article == "<p>B</p>"
    assert read("in.csv", "article,verbatim\n<p>B</p>,a fine article\n")[0].article == "B"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.jsonl", '{"id": "1", "title": "T", "notes": ["The body was cut, at 512 tokens."]}'),
        ("in.csv", 'id,article,title,notes\n1,,T,"[""The body was cut, at 512 tokens.""]"\n'),
    ],
)
def test_a_prediction_with_notes_is_read_without_a_word(read, caplog, name, content):
    assert read(name, content, require_body=False) == [Article("1", "id", title="T")]
    assert not caplog.text


def test_no_cell_is_a_formula_to_a_spreadsheet(tmp_path):
    titles = ["=1+1", "+1", "-1", "@A1", " =1", "\t=1"]
    write_articles([Article("1", "en", title=title) for title in titles], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["title"] for row in csv.DictReader(file)] == [f"'{title}" for title in titles]


def test_standard_output_gets_utf8_and_only_the_fields_held(monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr("sys.stdout", stdout)
    write_articles([PREDICTION], None)
    expected = '{"id": "1", "language": "hi", "summary": "", "keyphrases": ["भारत"]}\n'
    assert stdout.buffer.getvalue() == expected.encode()


def test_control_characters_are_escaped(capsys):
    title = "\x1b[2J\x9b2J\u2028\x85"
    write_articles([Article("1", "en", title=title)], None)
    line = capsys.readouterr().out.removesuffix("\n")
    assert line.isprintable()
    assert json.loads(line)["title"] == title


def test_a_failed_run_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def failing():
        yield PREDICTION
        raise UserError("bad record")

    path = tmp_path / "out.jsonl"
    path.write_text("earlier")
    with pytest.raises(UserError, match="bad record"):
        write_articles(failing(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_a_link_or_a_pipe_is_written_through_and_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_articles([PREDICTION], tmp_path / "link")
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_articles([PREDICTION], tmp_path / "pipe")
        assert pipe.read() == (tmp_path / "target").read_bytes()


def test_an_input_cannot_be_the_output_under_any_name(tmp_path):
    train, link, other = (tmp_path / name for name in ("train.jsonl", "link", "other.jsonl"))
    train.touch()
    other.touch()
    link.symlink_to(train)
    for output, source in [(train, train), (link, train), (train, tmp_path)]:
        with pytest.raises(UserError, match="also an input"):
            check_output(output, None, source)
    for output in (None, other, tmp_path / "new.jsonl"):
        check_output(output, train, tmp_path, "-")


@pytest.mark.parametrize("suffix", [".xml", ".md", ".zip", ".source.gz"])
def test_json_lines_is_not_written_under_another_formats_suffix(tmp_path, suffix):
    with pytest.raises(UserError, match="Cannot write"):
        write_articles([PREDICTION], tmp_path / f"out{suffix}")


def test_a_folder_cannot_be_the_output(tmp_path):
    with pytest.raises(UserError, match="is a folder"):
        write_articles([], tmp_path)


@pytest.mark.parametrize("suffix", [".pred", ".out.gz", ".txt", ".target", ""])
def test_an_output_is_read_back_under_any_other_suffix(tmp_path, suffix):
    write_articles([PREDICTION], tmp_path / f"out{suffix}")
    assert list(read_articles(tmp_path / f"out{suffix}", require_body=False)) == [PREDICTION]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_notes_that_only_a_later_prediction_has_are_written(tmp_path, caplog, suffix):
    path = tmp_path / f"out{suffix}"
    write_articles([PREDICTION, Prediction("2", "en", title="T", notes=("No body.",))], path)
    assert b"No body." in path.read_bytes()
    assert list(read_articles(path, require_body=False)) == [
        PREDICTION,
        Article("2", "en", title="T"),
    ]
    assert not caplog.text
