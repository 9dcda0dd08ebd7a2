"""Whole experiments of methods that need no network."""

import json

import pytest
from scipy.stats import pearsonr

from ringkas.jobs import experiment as run_experiment
from tests.commands import attempt, ringkas
from tests.experiments import definition, experiment, results
from tests.made import SAMPLE, short_corpus

# A language, a body and its words, and keyphrases of which the first is in the body.
_NEWS = [
    ("en", "Rain.", 1, ["rain"]),
    ("id", "Banjir. Banjir di sana.", 4, ["banjir", "cuaca"]),
    ("es", "Lluvia. Lluvia en la de allí.", 6, ["lluvia", "tiempo", "clima"]),
    ("ur", "بارش۔ بارش میں۔", 3, ["بارش", "موسم", "پاکستان", "کراچی"]),
]


def test_maked_s_table_has_each_method_and_language_and_their_correlations(tmp_path):
    records = [
        {"id": code, "language": code, "article": body, "title": tags[-1], "keyphrases": tags}
        for code, body, _, tags in _NEWS
    ]
    corpus = short_corpus(tmp_path / "corpus", records, ["test"])
    found = run_experiment("maked_table3", corpus, tmp_path, bindings=["METHODS = tfidf,yake"])
    assert found == results(tmp_path) == results(tmp_path / "reports" / "maked_table3")
    recall = {(x["name"], x["language"]): x["scores"]["keyphrases/em_r@15"] for x in found["rows"]}
    expected = {code: 100 / len(tags) for code, _, _, tags in _NEWS}  # The title is not read.
    for method in ("tfidf", "yake"):
        assert {code: recall[method, code] for code in expected} == pytest.approx(expected)
        assert recall[method, "all"] == pytest.approx(sum(expected.values()) / 4)
    r = {(x["name"], x["score"], x["feature"]): x["r"] for x in found["correlations"]}
    by_length = pearsonr([count for _, _, count, _ in _NEWS], list(expected.values())).statistic
    assert r["yake", "keyphrases/em_r@15", "article/words_mean"] == pytest.approx(by_length)
    assert len(r) == 2 * 2 * 3  # Every keyphrase is one word, so that feature cannot correlate.
    tables = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "| en | **100.0** | 21.8 | **100.0** | 14.6 |" in tables
    assert "From another corpus" in tables


def test_failed_rows_are_reported_and_the_others_score_as_extract_and_score_do(tmp_path):
    rows = [
        {"method": "lead", "top": 2},
        {"method": "rkae"},
        {"task": "lipkey_sumary"},
        {"task": "lipkey_title", "keyphrases_from": {"method": "rake"}},
        {"task": "lipkey_summary"},
        {"method": "oracle"},
    ]
    file, output = definition(tmp_path / "mine.gin", rows), tmp_path / "out"
    status, table, errors = attempt(*experiment(file, SAMPLE, output, "--collect"))
    assert status == 2 and "4 of 6 rows failed" in errors and "Traceback" not in errors
    reasons = ["Did you mean 'rake'?", "'lipkey_summary'?", "reads no keyphrases", "not trained"]
    for reason, row in zip(reasons, results(output)["failed"], strict=True):
        assert reason in row["error"] and reason in table
    lead, oracle = results(output)["rows"]
    assert oracle["baseline"] == "lead" and oracle["differences"]
    test = SAMPLE / "test.jsonl"
    extracted = ringkas("extract", test, "--method=lead", "--top=2")
    assert (output / lead["predictions"]).read_text(encoding="utf-8") == extracted
    scores = ringkas("score", output / lead["predictions"], "--references", test, "--json")
    assert lead["scores"].items() <= json.loads(scores).items()


def test_a_keyphrase_in_the_title_is_present_only_for_a_row_that_read_it(tmp_path):
    record = {
        "language": "en",
        "article": "Rain.",
        "title": "Storm",
        "keyphrases": ["rain", "storm"],
    }
    corpus = short_corpus(tmp_path / "corpus", [record], ["test"])
    rows = [{"method": "rake"}, {"name": "body", "method": "rake", "use_title": False}]
    file = definition(tmp_path / "mine.gin", rows, "Experiment.scores = ['keyphrases/ceiling']")
    assert "only for those that read it: rake." in ringkas(*experiment(file, corpus, tmp_path))
    found = results(tmp_path)["rows"]
    assert [(x["use_title"], x["scores"]["keyphrases/ceiling"]) for x in found] == [
        (True, 100),
        (False, 50),
    ]

    files = tmp_path / found[1]["predictions"], "--references", corpus / "test.jsonl", "--json"
    assert json.loads(ringkas("score", *files))["keyphrases/ceiling"] == 100
    scored = json.loads(ringkas("score", *files, "--no-title"))
    compared = json.loads(ringkas("compare", *files, "--no-title"))
    assert scored["keyphrases/ceiling"] == compared["rows"][0]["scores"]["keyphrases/ceiling"] == 50
    assert "present:body" in scored["signature"] == compared["signature"]
