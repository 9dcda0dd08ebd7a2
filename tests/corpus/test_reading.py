import contextlib
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import Article, from_record, read_articles
from ringkas.errors import UserError

RECORD = {"id": "7", "language": "id", "article": "Harga naik.", "keyphrases": ["harga"]}
ARTICLE = Article("7", "id", "Harga naik.", keyphrases=("harga",))
LINE = json.dumps(RECORD).encode()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")

    def read(content, name="in.jsonl", **options):
        (folder / name).write_bytes(content)
        return list(read_articles(folder / name, **options))

    return read


@pytest.mark.parametrize(
    "content",
    [LINE, b"\xef\xbb\xbf" + LINE + b"\r\n", b"\n \r\n" + LINE + b"\n\n", b"  " + LINE + b" \n"],
    ids=["no final newline", "BOM and CRLF", "blank lines", "padding"],
)
@pytest.mark.parametrize("name", ["in.jsonl", "IN.JSON", "in.txt", "pipe"])
def test_the_way_a_file_was_saved_makes_no_difference(read, content, name):
    assert read(content, name) == [ARTICLE]


@pytest.mark.parametrize(
    "record",
    [
        RECORD | {"id": 7},
        RECORD | {"id": 7.0},
        RECORD | {"language": "Indonesian"},
        RECORD | {"title": None, "summary": float("nan"), "images": None, "author": {"a": 1}},
        RECORD | {"keyphrases": ["harga", None, " "]},
        RECORD | {"text": "Not the body.", "Article": "Nor this."},
        RECORD | {"keyphrases": "harga", "link": "Read on", "description": {}, "lang": "?"},
        {key.upper() + " ": value for key, value in RECORD.items()},
        {"id": "7", "language": "id", "abstract": "Harga naik.", "keywords": ["harga"]},
    ],
)
def test_other_spellings_of_a_record_give_the_same_article(read, record):
    assert read(json.dumps(record).encode()) == [ARTICLE]


def test_lines_may_end_in_a_carriage_return_alone(read):
    assert read(LINE + b"\r" + LINE + b"\r") == [ARTICLE] * 2


def test_an_empty_file_gets_a_notice(read, caplog):
    assert read(b"\n") == []
    assert "in.jsonl holds no articles" in caplog.text


def test_a_missing_id_is_the_records_number_not_the_lines(read):
    content = b'\n{"article": ""}\n\n{"article": null, "id": 0}\n{"article": "", "id": ""}'
    assert [(a.id, a.article) for a in read(content)] == [("1", ""), ("0", ""), ("3", "")]


def test_the_language_is_the_records_then_the_default_then_detected(read):
    content = LINE + '\n{"article": "Сегодня в городе весь день идёт дождь."}'.encode()
    assert [a.language for a in read(content, language="ua")] == ["id", "uk"]
    assert [a.language for a in read(content)] == ["id", "ru"]


def test_an_empty_field_differs_from_a_missing_one():
    article = from_record({"language": "en", "summary": "", "keyphrases": ""})
    assert (article.summary, article.keyphrases, article.title) == ("", (), None)


def test_a_text_file_is_one_article(read):
    content = "\ufeff\r\n[Video] Café\r\n\r\nIsi.\r\n".encode()
    assert read(content, "in.txt", language="id") == [Article("1", "id", "[Video] Café\n\nIsi.")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [(LINE, ARTICLE), (b"{sic} Naik.\n", Article("1", "id", "{sic} Naik."))],
)
def test_standard_input_is_json_lines_or_text(monkeypatch, content, expected):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content), encoding="ascii"))
    assert list(read_articles("-", language="id")) == [expected]


def test_records_are_read_only_as_they_are_asked_for(tmp_path):
    (tmp_path / "in.jsonl").write_bytes(LINE + b"\nbroken")
    assert next(read_articles(tmp_path / "in.jsonl")) == ARTICLE


FAULTS = {
    "Not valid JSON": LINE[:-5],
    "Not a JSON object": b'"text"',
    "Not UTF-8.*0xe9": '{"article": "café"}'.encode("cp1252"),
    "Not valid JSON.*Expecting": LINE[:-1] + b"\n\n" + LINE,
    "Not valid JSON.*x00": LINE.decode().encode("utf-16-le"),
    "lone surrogate": rb'{"article": "\ud83d"}',
    "nested too deeply": b'{"a":' * 100_000,
    "too many digits": b'{"id": ' + b"1" * 5000 + b"}",
    "'keyphrases' is an object. Make it a list": b'{"article": "", "keyphrases": {"a": 1}}',
    "cut short or malformed": b"""{"article": "", "keyphrases": "['a', 'b"}""",
    "'keyphrases' holds a list": b'{"article": "", "keyphrases": [["a"]]}',
    "'article' holds a list": b'{"article": ["a"]}',
    "is no image": b'{"article": "", "images": [3]}',
    "Unknown language 'xx'": b'{"article": "", "language": "xx"}',
    "no body.*'judul', 'isi": rb'{"judul": "a", "isi\u001b[2J": "b"}',
    "limit is 2,000,000": b'{"article": "' + b"a" * 2_000_001 + b'"}',
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_record_is_refused_with_its_file_line_and_cause(read, cause):
    with pytest.raises(UserError, match=rf"in\.jsonl, line 3: .*{cause}") as caught:
        read(LINE + b"\n\n" + FAULTS[cause])
    assert str(caught.value).isprintable()


def test_predictions_need_no_body(read):
    [prediction] = read(b'{"language": "en", "title": "A"}', require_body=False)
    assert prediction == Article("1", "en", title="A")


def test_a_text_may_reach_the_limit_but_not_pass_it(read):
    assert len(read(b"a" * 2_000_000 + b"\r\n", "in.txt", language="en")[0].article) == 2_000_000
    with pytest.raises(UserError, match="limit of 2,000,000"):
        read(b"a" * 2_000_001, "in.txt")


@pytest.mark.parametrize(("opening", "limit"), [(b"", "2,000,000"), (b"id,text\n", "32 MiB")])
def test_an_endless_line_is_refused_without_reading_it_all(monkeypatch, opening, limit):
    class Endless(io.RawIOBase):
        start = opening

        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:], self.start = self.start.ljust(len(buffer), b"a"), b""
            return len(buffer)

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    with pytest.raises(UserError, match=f"standard input.*{limit}"):
        list(read_articles("-"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("none.jsonl", "does not exist"), (".", "is a folder")],
)
def test_a_wrong_path_is_refused_before_any_article_is_asked_for(tmp_path, name, cause):
    (tmp_path / "a.docx").touch()
    with pytest.raises(UserError, match=cause):
        read_articles(tmp_path / name)


def test_an_unknown_suffix_is_json_lines_or_else_refused_with_the_known_ones(read):
    assert read(LINE, "in.pred") == [ARTICLE]
    with pytest.raises(UserError, match=r"Cannot read \.docx.*\.csv.*line 1"):
        read(b"PK\3\4", "in.docx")


def test_arrays_and_lines_may_follow_each_other(read):
    assert read(LINE + b"\n[" + LINE + b"]\n\xef\xbb\xbf" + LINE) == [ARTICLE] * 3


def test_spaces_around_a_title_or_a_tag_are_dropped(read):
    record = RECORD | {"title": "\xa0Naik \n", "keyphrases": [" harga ", {"name": "beras "}]}
    [article] = read(json.dumps(record).encode())
    assert (article.title, article.keyphrases) == ("Naik", ("harga", "beras"))


@given(st.integers(0, len(LINE)), st.integers(0, 9), st.binary(max_size=4))
def test_damaged_bytes_raise_nothing_but_our_error(read, at, cut, noise):
    with contextlib.suppress(UserError):
        read(LINE[:at] + noise + LINE[at + cut :], language="en")


@given(
    st.dictionaries(
        st.sampled_from(["id", "language", "article", "title", "keyphrases", "images", "date"]),
        st.recursive(
            st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
            lambda inner: st.lists(inner) | st.dictionaries(st.just("file"), inner),
            max_leaves=4,
        ),
    )
)
def test_values_of_any_type_raise_nothing_but_our_error(record):
    with contextlib.suppress(UserError):
        from_record(record, language="en")


def test_inspec_is_read_whole(shared):
    articles = list(read_articles(shared / "corpora/inspec/test.jsonl"))
    assert len(articles) == 500
    assert all(a.article and a.keyphrases and a.language == "en" for a in articles)
