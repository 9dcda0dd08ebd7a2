"""Reading, writing and scoring fields of one's own."""

import json

import pytest

from ringkas.corpus import Article, from_record, read_articles, write_articles
from ringkas.errors import UserError
from tests.commands import refusal, ringkas
from tests.made import read_lines, write_lines

FIELDS = {"section": "text", "people": "phrases"}
FLAGS = "--field=section=text", "--field=people=phrases"


def test_a_table_gives_them_as_json_does(tmp_path):
    table = tmp_path / "news.csv"
    table.write_text('Text,Tags,Section,Who\nRain.,"a, b",<b>Town</b>,Ann Lee; Bo\nSun.,c,,\n')
    found = [x.extra for x in read_articles(table, fields=FIELDS, columns={"people": "Who"})]
    record = {"article": "Rain.", "section": "Town", "people": ["Ann Lee", "Bo"]}
    assert found[0] == from_record(record, fields=FIELDS).extra
    assert found == [{"section": "Town", "people": ("Ann Lee", "Bo")}, dict.fromkeys(FIELDS)]


def test_a_column_that_is_ones_own_fills_none_of_our_fields():
    article = from_record({"article": "Rain.", "description": "x"}, fields={"description": "text"})
    assert (article.summary, article.get("description")) == (None, "x")


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_they_come_back_from_each_format_as_they_were_written(tmp_path, suffix):
    extras = [
        dict.fromkeys(FIELDS),
        {"section": "=1 <b>&amp;", "people": ("Lee, Ann", "<i>x</i>")},
        {"section": "", "people": ()},
    ]
    articles = [Article(str(i), "en", "Rain.", extra=extra) for i, extra in enumerate(extras)]
    write_articles(articles, tmp_path / f"out.{suffix}")
    assert list(read_articles(tmp_path / f"out.{suffix}", fields=FIELDS)) == articles


def test_a_split_keeps_them(tmp_path):
    articles = write_lines(tmp_path / "in.jsonl", [{"article": "Rain.", "people": "Ann; Bo"}])
    ringkas("corpus", "split", articles, "--output", tmp_path / "out", *FLAGS)
    assert read_lines(tmp_path / "out" / "train.jsonl")[0]["people"] == ["Ann", "Bo"]


def test_they_are_scored_as_a_title_and_as_keyphrases_are(tmp_path):
    def file(name, text, phrases):
        ours = {"article": "Ann met Bo.", "title": text, "keyphrases": phrases}
        return write_lines(tmp_path / name, [ours | {"section": text, "people": phrases}])

    gold = file("gold.jsonl", "Town news", ["Ann", "Cy"])
    command = file("out.jsonl", "Town", ["1. Ann", "2. Bo"]), "--references", gold, *FLAGS
    scores = json.loads(ringkas("score", *command, "--json"))
    assert scores["people/f1@m"] == 50 and scores["section/rouge1"] == pytest.approx(200 / 3)
    for own, ours in (("section", "title"), ("people", "keyphrases")):
        twins = {k.replace(ours, own): x for k, x in scores.items() if k.startswith(ours)}
        assert twins.items() <= scores.items()
    assert "people/f1@m" in ringkas("compare", *command, "--output", tmp_path / "report")
    assert "Gold people" in (tmp_path / "report" / "report.html").read_text()
    assert "'people/f1@m'?" in refusal("compare", *command, "--scores=peple/f1@m")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"people": "phrase"}, "Did you mean 'phrases'"),
        ({"date": "text"}, "is taken"),
        ({"inputs": "text"}, "is taken"),
        ({"My Field": "text"}, "cannot be named"),
        (["section"], "must be like"),
    ],
)
def test_a_bad_name_or_kind_is_refused(tmp_path, fields, message):
    with pytest.raises(UserError, match=message):
        read_articles(tmp_path, fields=fields)
