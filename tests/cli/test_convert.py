import json

import pytest

from ringkas.corpus import read_articles
from ringkas.corpus.cleaning import without_baca_juga, without_dateline
from tests.commands import attempt, finish, refusal, ringkas, start
from tests.made import write_lines


@pytest.fixture
def archive(tmp_path):
    text = "judul;isi;penulis;tags\nKafé;Kafé baru buka.;Ani;kafé/baru\n"
    (tmp_path / "arsip.csv").write_bytes(text.encode("cp1252"))
    flags = "--column", "article=isi", "--column=title=judul", "--encoding=cp1252", "--language=id"
    return tmp_path / "arsip.csv", *flags, "--keyphrase-separator=/"


def test_it_says_which_columns_were_not_used(archive):
    status, output, errors = attempt("corpus", "convert", *archive)
    expected = {"id": "1", "language": "id", "article": "Kafé baru buka.", "title": "Kafé"}
    assert (status, json.loads(output)) == (0, expected | {"keyphrases": ["kafé", "baru"]})
    assert "Columns not used: 'penulis'." in errors


def test_extract_and_score_take_the_same_flags(archive, tmp_path):
    ringkas(
        "extract",
        *archive,
        "--method=frequent",
        "--fit",
        archive[0],
        "--output",
        tmp_path / "p.csv",
    )
    scores = json.loads(ringkas("score", tmp_path / "p.csv", "--json", "--references", *archive))
    assert scores["keyphrases/f1@m"] == 100


def test_mistakes_are_refused_and_the_input_stays(archive, tmp_path):
    before = archive[0].read_bytes()
    assert "also an input" in refusal("corpus", "convert", tmp_path, "--output", archive[0])
    assert ".csv file" in refusal("corpus", "convert", *archive, "--output", tmp_path / "a.xlsx")
    assert "FIELD=NAME" in refusal("corpus", "convert", archive[0], "--column", "isi")
    assert "Did you mean 'corpus convert'" in refusal("corpus", "covert")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_flag_can_name_the_format_in_place_of_the_suffix(tmp_path):
    (path := tmp_path / "news.dat").write_text("title,text\nRain,It rained.\n")
    command = "corpus", "convert", path, "--language=en"
    assert json.loads(ringkas(*command, "--input-format=csv"))["article"] == "It rained."
    assert json.loads(ringkas(*command, "--input-format=txt"))["article"].startswith("title,")
    assert "Did you mean 'csv'" in refusal(*command, "--input-format=cssv")
    assert "is a folder" in refusal("corpus", "convert", tmp_path, "--input-format=csv")


def test_filters_count_what_each_drops_after_cleaning(tmp_path):
    good = {"article": "kata " * 15, "summary": "a b c d e", "keyphrases": ["a b c d e f"]}
    changes = [
        {},
        {"article": "Jakarta - " + "Kata " * 15 + "\nBaca juga: Berita lain"},
        {"article": "Jakarta - " + "Kata " * 14},
        {"keyphrases": ["a", "a b c d e f g"], "summary": "a b c d ."},
        {"summary": None},
    ]
    path = write_lines(tmp_path / "in.jsonl", [good | change for change in changes])
    flags = "--remove-datelines", "--remove-baca-juga", "--lipkey-filters", "--language=id"
    _, _, errors = attempt("corpus", "convert", path, *flags, "--output", tmp_path / "o.parquet")
    assert [int(line.split()[0]) for line in errors.splitlines()] == [5, 2, 1, 1, 1, 2, 2]
    kept = [(a.id, a.article.split()) for a in read_articles(tmp_path / "o.parquet")]
    assert kept == [("1", ["kata"] * 15), ("2", ["Kata"] * 15)]
    assert len(ringkas("corpus", "convert", path, "--language=id").splitlines()) == 5


@pytest.mark.parametrize(
    "dateline",
    [
        "Liputan6.com, Sharm el-Sheikh - ",
        "Liputan6.com, Jakarta ",
        "TEMPO.CO, Bandung -\xa0",
        "jatim.jpnn.com - jpnn.com - MANILA – ",
        "New South Wales -  ",
        "JAKARTA, KOMPAS.com - ",
        "Solo (ANTARA) - ",
    ],
)
def test_a_dateline_is_removed(dateline):
    assert without_dateline(f"{dateline}Harga naik - lagi.") == "Harga naik - lagi."


@pytest.mark.parametrize(
    "body",
    [
        "Anak-anak bermain - lagi.",
        "Tol Jakarta-Cikampek macet.",
        "Antartika - benua es - mencair.",
        "Mereka baca juga buku itu.\nBaca juga tidak mudah",
        "Ia tiba. Baca Juga: Judul Lain Ia lalu pergi.",
    ],
)
def test_other_text_stays(body):
    assert without_baca_juga(without_dateline(body)) == body


@pytest.mark.parametrize(
    "block",
    [
        "\nBaca juga: Apa Itu?\n",
        "\n\nBaca Juga\n\nSatu...\nDua\n\n\n",
        "\nBACA JUGA:\nSatu\n",
        "Baca juga: A\n",
    ],
)
def test_a_baca_juga_block_is_removed(block):
    assert without_baca_juga(f"Naik.{block}Turun.").split() == ["Naik.", "Turun."]


def test_plain_files_need_no_heavy_library(archive):
    blocked = ("tensorflow", "jax", "pyarrow", "openpyxl", "dateparser", "scipy")
    output, _ = finish(start("corpus", "convert", *archive, blocked=blocked))
    assert json.loads(output)["title"] == "Kafé"


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_an_article_with_an_empty_body_can_be_read_back(tmp_path, format):
    (archive := tmp_path / "archive.csv").write_text("id,text,title\n1,,Video\n2,Rain fell.,Rain\n")
    ringkas("corpus", "convert", archive, "--output", tmp_path / f"copy.{format}")
    ringkas("corpus", "split", archive, "--output", tmp_path / "corpus", "--format", format)
    for path in (tmp_path / f"copy.{format}", tmp_path / "corpus"):
        assert {each.id: each.article for each in read_articles(path)} == {
            "1": "",
            "2": "Rain fell.",
        }
