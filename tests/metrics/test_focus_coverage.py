import json

import pytest

from ringkas.eval.embedder import Embedder
from ringkas.metrics import focus_coverage as module
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL, focus_coverage
from ringkas.vocabulary.pretrained import load_vocabulary
from tests.commands import on_split, ringkas
from tests.made import SHORT, read_lines, write_lines
from tests.made_models import tiny_bert


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def embed(small_model, monkeypatch):
    """Puts a BERT of two layers in the real one's place, wherever that is asked for."""
    start = Embedder.__init__
    stand_ins = {FOCUS_COVERAGE_MODEL: small_model}
    monkeypatch.setattr(Embedder, "__init__", lambda self, name: start(self, stand_ins[name]))
    monkeypatch.setattr(module, "_LAYERS", (2, 1))
    return Embedder(FOCUS_COVERAGE_MODEL).layers


def authors_rows(shared, language):
    return read_lines(shared / f"fixtures/focus_coverage/{language}.jsonl")


def check_against_the_authors(rows):
    pairs = [(row["reference"], row["prediction"]) for row in rows]
    ours = list(focus_coverage(pairs, Embedder(FOCUS_COVERAGE_MODEL).layers))
    for name, key in (("focus", "mbert_precision_layer12"), ("coverage", "mbert_recall_layer6")):
        assert [each[name] for each in ours] == pytest.approx([row[key] for row in rows], abs=1e-4)


def test_scores_are_the_authors(shared):
    vocabulary = load_vocabulary(FOCUS_COVERAGE_MODEL)

    def fits(row):  # Eight texts of this length are one batch of one shape.
        return all(32 < len(vocabulary.encode(row[x])) <= 62 for x in ("reference", "prediction"))

    rows = [row for code in ("id", "en") for row in [*filter(fits, authors_rows(shared, code))][:2]]
    assert len(rows) == 4
    check_against_the_authors(rows)


@pytest.mark.large
@pytest.mark.parametrize("language", ["id", "en"])
def test_every_score_is_the_authors(shared, language):
    check_against_the_authors(authors_rows(shared, language))


def test_an_empty_prediction_scores_0_and_neighbours_change_nothing(embed):
    pair = "Rain.", "Shut"
    empty, beside, same = focus_coverage([("Wet", ""), pair, ("A b.", "A b.")], embed)
    assert empty == {"focus": 0, "coverage": 0}
    assert same == pytest.approx({"focus": 1, "coverage": 1}, abs=1e-5)
    assert beside == pytest.approx(next(focus_coverage([pair], embed)), abs=1e-5)


def test_a_script_that_bert_lacks_gets_a_warning(embed, caplog):
    list(focus_coverage([("Rain.", "Shut")], embed))
    assert not caplog.text
    list(focus_coverage([("ශ්‍රී ලංකාව දූපතකි එහි අගනුවර කොළඹ", "ලංකාව")], embed))
    assert "probably lacks their script" in caplog.text


def test_score_and_eval_report_them_for_summaries_and_keyphrases(embed, learned, tmp_path):
    run, corpus = learned
    written = write_lines(tmp_path / "out.jsonl", [each | {"summary": ""} for each in SHORT])
    flags = "--references", corpus / "test.jsonl", "--json", "--focus-coverage"
    scores = json.loads(ringkas("score", written, *flags))
    assert (scores["summary/focus"], scores["keyphrases/coverage"]) == pytest.approx((0, 100))
    ringkas(*on_split("eval", run, tmp_path, "--gin.Data.focus_coverage=True"))
    (line,) = read_lines(tmp_path / "inference_eval" / "lipkey_summary-metrics.jsonl")
    assert line["summary/focus"] == pytest.approx(100)
