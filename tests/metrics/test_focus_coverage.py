import json

import pytest

from ringkas.eval.embedder import Embedder
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL, focus_coverage
from tests.commands import on_split, ringkas
from tests.made import SHORT, read_lines, write_lines


@pytest.fixture(scope="module")
def embed():
    return Embedder(FOCUS_COVERAGE_MODEL).layers


@pytest.mark.parametrize("stride", [45, pytest.param(1, marks=pytest.mark.large)])
def test_scores_are_the_authors(shared, embed, stride):
    folder = shared / "fixtures" / "focus_coverage"
    rows = [*read_lines(folder / "id.jsonl"), *read_lines(folder / "en.jsonl")][::stride]
    ours = list(focus_coverage([(row["reference"], row["prediction"]) for row in rows], embed))
    for name, key in (("focus", "mbert_precision_layer12"), ("coverage", "mbert_recall_layer6")):
        assert [each[name] for each in ours] == pytest.approx([row[key] for row in rows], abs=1e-4)


def test_an_empty_prediction_scores_0_and_neighbours_change_nothing(embed):
    pair = "Rain shut the bridge.", "The bridge is closed."
    empty, beside, same = focus_coverage([("Rain.", ""), pair, ("A b.", "A b.")], embed)
    assert empty == {"focus": 0, "coverage": 0}
    assert same == pytest.approx({"focus": 1, "coverage": 1}, abs=1e-5)
    assert beside == pytest.approx(next(focus_coverage([pair], embed)), abs=1e-5)


def test_a_script_that_bert_lacks_gets_a_warning(embed, caplog):
    list(focus_coverage([("ශ්‍රී ලංකාව දූපතකි එහි අගනුවර කොළඹ", "ලංකාව")], embed))
    assert "probably lacks their script" in caplog.text


def test_score_and_eval_report_them_for_summaries_and_keyphrases(learned, tmp_path):
    run, corpus = learned
    written = write_lines(tmp_path / "out.jsonl", [each | {"summary": ""} for each in SHORT])
    flags = "--references", corpus / "test.jsonl", "--json", "--focus-coverage"
    scores = json.loads(ringkas("score", written, *flags))
    assert (scores["summary/focus"], scores["keyphrases/coverage"]) == pytest.approx((0, 100))
    ringkas(*on_split("eval", run, tmp_path, "--gin.Data.focus_coverage=True"))
    (line,) = read_lines(tmp_path / "inference_eval" / "lipkey_summary-metrics.jsonl")
    assert line["summary/focus"] == pytest.approx(100)
