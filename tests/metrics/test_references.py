"""Several references for an article."""

import json
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from ringkas.corpus import Article, read_articles
from ringkas.metrics import score_articles
from tests.commands import refusal, ringkas
from tests.made import write_lines

KINDS = ["rouge1", "rouge2", "rougeL", "rougeLsum"]
_SENTENCES = st.lists(st.sampled_from(["rain", "shut", "the", "old", "bridge"]), min_size=1)
_TEXTS = st.lists(_SENTENCES.map(" ".join), min_size=1, max_size=3).map("\n".join)
# ROUGE-1 is best with the first reference, and ROUGE-2 with the second.
WRITTEN = ["rain shut the bridge", "choir wins"]
GOLD = [["bridge the shut rain", "rain shut, the town waits"], ["gold for us", "choir wins gold"]]


def score_multi(predictions, references):
    pairs = zip(references, predictions, strict=True)
    rows = [RougeScorer(KINDS).score_multi(*pair) for pair in pairs]
    means = {kind: statistics.fmean(row[kind].fmeasure for row in rows) for kind in KINDS}
    return pytest.approx({f"summary/{kind}": 100 * mean for kind, mean in means.items()})


@given(_TEXTS, st.lists(_TEXTS, min_size=1, max_size=4))
def test_the_scores_are_rouge_scores_own(written, golds):
    further = {"summary_references": tuple(golds[1:])}
    reference = Article("1", "en", summary=golds[0], extra=further)
    scores = score_articles([Article("1", "en", summary=written)], [reference])
    assert scores == score_multi([written], [golds])


_FILES = {
    "key": {"a.jsonl": [{"summary": a, "summary_references": [b]} for a, b in GOLD]},
    "list alone": {"a.jsonl": [{"summary_references": each} for each in GOLD]},
    "two files": {f"{i}.jsonl": [{"summary": each[i]} for each in GOLD] for i in (0, 1)},
}


@pytest.mark.parametrize("files", _FILES.values(), ids=_FILES)
def test_score_and_compare_take_a_list_or_several_files(tmp_path, files):
    written = write_lines(tmp_path / "out.jsonl", [{"summary": each} for each in WRITTEN])
    flags = [f"--references={write_lines(tmp_path / name, x)}" for name, x in files.items()]
    flags += ["--language=en", "--json"]
    scores = json.loads(ringkas("score", written, *flags))
    [row] = json.loads(ringkas("compare", written, *flags, "--resamples=100"))["rows"]
    assert (
        {key: scores[key] for key in row["scores"]} == row["scores"] == score_multi(WRITTEN, GOLD)
    )


def test_compare_reads_lines_with_a_file_for_each_reference(tmp_path):
    columns = {"one": WRITTEN, "other": ["rain", ""], "a": [x[0] for x in GOLD]}
    for name, lines in (columns | {"b": [x[1] for x in GOLD]}).items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    flags = [f"--references={tmp_path / name}" for name in "ab"] + ["--lines=summary", "--json"]
    rows = json.loads(ringkas("compare", tmp_path / "one", tmp_path / "other", *flags))["rows"]
    assert [row["scores"] for row in rows] == [score_multi(columns[x["name"]], GOLD) for x in rows]
    (tmp_path / "other").write_text("rain\n")
    assert "other has 1 lines" in refusal("compare", tmp_path / "one", tmp_path / "other", *flags)


def test_a_further_file_adds_its_keyphrases_and_no_article(tmp_path):
    written = write_lines(tmp_path / "out.jsonl", [{"keyphrases": ["rain", "road"]}])
    first = write_lines(tmp_path / "a.jsonl", [{"keyphrases": ["rain"]}])
    second = write_lines(tmp_path / "b.jsonl", [{"keyphrases": ["Rain", "road"]}])
    command = "score", written, "--references", first, "--references", second, "--json"
    assert json.loads(ringkas(*command))["keyphrases/f1@m"] == 100
    write_lines(second, [{"id": "7", "keyphrases": ["road"]}])
    assert "id '7'" in refusal(*command)


def test_columns_of_a_table_are_references_and_survive_a_conversion(tmp_path):
    table = tmp_path / "gold.csv"
    table.write_text('text,a,b,c\nRain fell.,One,"[Video] Two, too",Three\nSun.,Four,,\n')
    flags = "--column=summary=a", "--column=summary_references=b+c"
    ringkas("corpus", "convert", table, *flags, "--output", tmp_path / "copy.csv")
    found = [(x.summary, x.get("summary_references")) for x in read_articles(tmp_path / "copy.csv")]
    assert found == [("One", ("[Video] Two, too", "Three")), ("Four", ())]


def test_a_table_that_would_lose_references_is_refused(tmp_path):
    records = [{"article": "Rain."}, {"article": "Sun.", "title_references": ["a", "b"]}]
    articles = write_lines(tmp_path / "in.jsonl", records)
    assert "JSON Lines" in refusal("corpus", "convert", articles, "--output", tmp_path / "out.csv")
