import pytest

from ringkas.corpus import read_tags
from ringkas.errors import UserError


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("title.csv", "Newsroom tags 2024\ntag\nweather\nAT&T\n"),
        ("titles.csv", "Tags\nExported May 1, 2024\n\nTag\nweather\nAT&T\n"),
        ("padded.csv", "Our list;;\n;;\nid;Tag name;count\n1;weather;12\n2;AT&T;7\n"),
        ("wordpress.csv", "term_id,name,slug\n1,weather,weather\n2,AT&amp;T,att\n"),
        ("trailing.csv", "weather,\nAT&T,\n"),
        ("counts.txt", "tag\tcount\nweather\t12\nAT&T\t7\n"),
        ("header.txt", "Keywords\r\nweather\r\nAT&T\r\n"),
    ],
)
def test_titles_headers_and_counts_are_not_tags(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_tags(tmp_path / name) == ["weather", "AT&T"]


def test_a_text_file_keeps_its_quotes_and_commas_and_tags_that_look_like_headers(tmp_path):
    tags = ['"Brexit" deal', "Paris, Texas", "name", "title", "Washington, D.C."]
    (tmp_path / "tags.txt").write_text("\n".join(tags))
    assert read_tags(tmp_path / "tags.txt") == tags


def test_counts_without_a_header_are_refused_and_a_likely_title_gets_a_notice(tmp_path, caplog):
    (tmp_path / "tags.txt").write_text("weather\t12\nrain\t7\n")
    with pytest.raises(UserError, match="no column is headed"):
        read_tags(tmp_path / "tags.txt")
    (tmp_path / "tags.txt").write_text("Newsroom tags 2024\nweather\n")
    read_tags(tmp_path / "tags.txt")
    assert "'Newsroom tags 2024', is read as a tag" in caplog.text


def test_another_encoding_is_refused_with_the_cure(tmp_path):
    (tmp_path / "tags.txt").write_text("weather\n", "utf-16")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read_tags(tmp_path / "tags.txt")
