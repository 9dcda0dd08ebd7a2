import json

import pytest

from ringkas.corpus import read_articles
from ringkas.eval import compare
from tests.commands import attempt, finish, refusal, ringkas, start
from tests.made import SAMPLE, read_lines, write_lines

TRAIN = SAMPLE / "train.jsonl"
KEY = "keyphrases/f1@5"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Systems that give each article's first keyphrase, first two, and none."""
    folder, gold = tmp_path_factory.mktemp("systems"), read_lines(TRAIN)
    return [
        write_lines(
            folder / f"{name}.jsonl",
            [{"id": each["id"], "keyphrases": each["keyphrases"][:count]} for each in gold],
        )
        for name, count in (("one", 1), ("two", 2), ("none", 0))
    ]


def rows(*arguments):
    flags = "--references", TRAIN, "--json", "--resamples=999"
    return json.loads(ringkas("compare", *arguments, *flags))["rows"]


@pytest.mark.parametrize("convention", ["lipkey", "chan"])
def test_scores_are_those_of_score_and_lie_in_their_intervals(files, convention):
    flag = f"--convention={convention}"
    expected = json.loads(ringkas("score", files[1], "--references", TRAIN, "--json", flag))
    found = {(x["name"], x["language"]): x for x in rows(*files[:2], flag, "--by-language")}
    by_language = expected.pop("languages")
    del expected["signature"]
    assert found["two", "all"]["lengths"] == expected.pop("lengths")
    for language, scores in {"all": expected, **by_language}.items():
        row = found["two", language]
        assert row["scores"] == scores
        assert all(low <= scores[key] <= high for key, (low, high) in row["intervals"].items())
        assert row["intervals"].keys() == scores.keys()


def test_each_is_tested_against_the_first_and_more_systems_raise_the_bar(files):
    first, same, better, worse = rows(files[0], *files)
    assert first["differences"] == {} and same["differences"][KEY]["corrected_p"] == 1
    assert better["differences"][KEY]["difference"] > 0 > worse["differences"][KEY]["difference"]
    assert better["differences"][KEY]["corrected_p"] == pytest.approx(3 / 1000)
    alone = rows(*files[:2])[1]
    assert alone["differences"][KEY]["corrected_p"] == 1 / 1000
    assert alone["intervals"][KEY] == pytest.approx(better["intervals"][KEY])


def test_the_seed_decides_the_result_and_the_order_of_the_lines_does_not(files):
    systems = {x.stem: list(read_articles(x, require_body=False))[::-1] for x in files[:2]}
    assert compare(systems, read_articles(TRAIN), resamples=999)["rows"] == rows(*files[:2])
    assert rows(*files[:2], "--seed=1") != rows(*files[:2])


def test_it_writes_its_report_without_jax_or_tensorflow(files, tmp_path):
    arguments = "compare", *files, "--references", TRAIN, "--output", tmp_path, "--resamples=100"
    arguments += (f"--scores={KEY}",)
    table, _ = finish(start(*arguments, blocked=("jax", "tensorflow", "seqio")))
    assert "Differs from one" in table
    written = {"results.json", "results.md", "results.tex", "examples.tex", "report.html"}
    assert {file.name for file in tmp_path.iterdir()} == written


def test_mistakes_name_their_cause(files, tmp_path):
    short = write_lines(tmp_path / "short.jsonl", read_lines(files[0])[1:])
    usual = "compare", "--references", TRAIN, files[0]
    assert refusal(*usual, short).startswith("short: There is no prediction for 1 of")
    assert "is a file" in refusal(*usual, "--output", short / "report")
    assert "Did you mean 'keyphrases/f1@5'?" in refusal(*usual, "--scores=keyphrase/f1@5")
    assert "from 100 to 100000" in refusal(*usual, "--resamples=1000000000")
    titles = [{"id": each["id"], "title": "A"} for each in read_lines(TRAIN)]
    _, _, notices = attempt(*usual, write_lines(tmp_path / "t.jsonl", titles), "--resamples=100")
    assert "t has no field that one has" in notices


def test_tables_show_the_share_of_texts_with_a_name_that_the_article_lacks(tmp_path):
    body = {"language": "en", "article": "Rain shut the bridge in Bandung for 3 days."}
    gold = ["Rain in Bandung", "Rain in Java", "Bridge shut", "Days of rain"]
    written = ["Rain in Bogor", "Shut for 5 days", "Shut for 3 days", "Rain shut a bridge in Depok"]
    references, ours = (
        write_lines(tmp_path / name, [body | {"id": i, "title": x} for i, x in enumerate(titles)])
        for name, titles in (("gold.jsonl", gold), ("ours.jsonl", written))
    )
    arguments = "compare", ours, "--references", references
    (row,) = json.loads(ringkas(*arguments, "--json"))["rows"]
    assert row["unsupported"] == {"title": {"predictions": 75, "references": 25}}
    table = ringkas(*arguments).partition("unsupported name or number")[2]
    assert table.split()[:6] == ["System", "title", "ours", "75.0", "references", "25.0"]
