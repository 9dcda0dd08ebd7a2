"""Experiments on several corpora, and rows that are files of anyone's predictions."""

import json
from pathlib import Path

import pytest

from ringkas.jobs import experiment_commands
from ringkas.jobs.experiments import processes
from tests.commands import attempt, ringkas
from tests.experiments import TINY, definition, in_this_process, results
from tests.made import SHORT, read_lines, short_corpus, write_lines


@pytest.fixture
def corpora(tmp_path):
    return {
        "en": str(short_corpus(tmp_path / "en", SHORT[::2])),
        "id": str(short_corpus(tmp_path / "id", SHORT[1::2])),
    }


def titles(path, *texts, ids="02"):
    return str(write_lines(path, [{"id": i, "title": x} for i, x in zip(ids, texts, strict=False)]))


def table(folder, corpora, rows, *lines):
    settings = "Experiment.scores = ['title/rouge1']", "Experiment.resamples = 100"
    return definition(folder / "mine.gin", rows, f"CORPORA = {corpora}", *settings, *lines)


def test_files_are_scored_and_tested_on_each_corpus_as_compare_does(corpora, tmp_path):
    good = {"en": titles(tmp_path / "a.jsonl", "Gold", "Title: Storm", ids="20")}
    good["id"] = titles(tmp_path / "b.jsonl", "Cabai", "x", ids="13")
    (tmp_path / "lines.txt").write_text("Storm\n\n")
    rows = [
        {
            "name": "lines",
            "predictions": dict.fromkeys(corpora, str(tmp_path / "lines.txt")),
            "lines": "title",
        },
        {"name": "an LLM", "predictions": good},
    ]
    shown = ringkas("experiment", table(tmp_path, corpora, rows), "--output", tmp_path / "out")
    found = results(tmp_path / "out")
    by_place = {(row["corpus"], row["name"]): row for row in found["rows"]}
    assert [row["scores"]["title/rouge1"] for row in by_place.values()] == [50, 100, 0, 50]
    assert {name: x["title/rouge1"] for name, x in found["means"].items()} == {
        "lines": 25,
        "an LLM": 75,
    }
    assert "title/rouge1 by corpus" in shown and "Differences (id)" in shown
    files = tmp_path / "out" / by_place["id", "lines"]["predictions"], good["id"]
    flags = f"--references={corpora['id']}/test.jsonl", "--json", "--resamples=100"
    compared = json.loads(ringkas("compare", *files, *flags))["rows"][1]
    assert by_place["id", "an LLM"]["differences"] == compared["differences"] != {}


def test_a_file_that_does_not_fit_fails_its_row_before_any_training(corpora, tmp_path):
    (tmp_path / "lines.txt").write_text("Storm\nGold\nMore\n")
    files = {
        "no prediction for 1 of the references: id '2'": titles(tmp_path / "a.jsonl", "Storm"),
        "no reference for 1": titles(tmp_path / "b.jsonl", "a", "b", "c", ids="027"),
        "have no title": str(
            write_lines(tmp_path / "c.jsonl", [{"id": i, "summary": "x"} for i in "02"])
        ),
        "does not exist": str(tmp_path / "d.jsonl"),
        "Did you mean 'en'": {"eng": "e.jsonl"},
    }
    rows = [{"predictions": file} for file in files.values()]
    rows.append({"predictions": str(tmp_path / "lines.txt"), "lines": "title"})
    file = table(tmp_path, corpora, rows, "Experiment.corpora = ['en']")
    status, _, said = attempt("experiment", file, "--output", tmp_path / "out", "--print-commands")
    assert status == 2 and "6 of 6 rows failed" in said
    assert all(reason in said for reason in [*files, "there are 2 articles"])


def test_lead_is_a_baseline_for_titles_too(corpora, tmp_path):
    rows = [{"method": name, "scored_as": "title"} for name in ("lead", "rake", "oracle")]
    file = table(tmp_path, corpora, rows, "Experiment.corpora = ['en']")
    _, _, said = attempt("experiment", file, "--output", tmp_path / "out")
    (lead,) = results(tmp_path / "out")["rows"]
    assert lead["scores"]["title/rouge1"] == pytest.approx(20)  # "Gold" is one of four words.
    assert "rake writes phrases" in said and "oracle goes by" in said


def test_a_schedules_step_may_be_a_macro(corpora, tmp_path):
    lines = "include 'models/tiny.gin'", "TRAIN_STEPS = 9", "SWITCH = 7"
    mixture = "MIXTURES = {'mine': {'en:lipkey_title': {%SWITCH: 1}}}"
    file = table(tmp_path, corpora, [{"task": "mine"}], *lines, mixture)
    assert len(experiment_commands(str(file), None, tmp_path)) == 1
    assert "SWITCH = 7" in next(tmp_path.glob("runs/*/job.gin")).read_text()


def test_a_run_is_named_by_the_corpora_that_it_draws_from(corpora, tmp_path):
    def runs(corpora, *lines):
        rows = [{"task": "en:lipkey_title"}, {"task": "lipkey_title"}]
        file = table(
            tmp_path, corpora, rows, "include 'models/tiny.gin'", "TRAIN_EPOCHS = 1", *lines
        )
        return [
            command[-1].partition("=")[2]
            for command in experiment_commands(str(file), None, tmp_path)
        ]

    alone, mixed = runs(corpora)
    other = [{"article": "Snow fell all night.", "title": "Snow", "language": "en"}]
    more = runs(corpora | {"new": str(short_corpus(tmp_path / "new", other))})
    assert more[0] == alone and more[1] != mixed
    assert runs(corpora | {"new": str(short_corpus(tmp_path / "copy", SHORT[:1]))})[0] != alone
    same, judged = runs(corpora, "Experiment.corpora = ['en']")
    assert same == alone
    assert "best_metric = 'en:title/rouge1'" in Path(judged, "job.gin").read_text()


def test_retraining_gives_every_corpus_predicted_keyphrases(corpora, tmp_path):
    row = {"task": "lipkey_summary_given_keyphrases", "keyphrases_from": {"method": "rake"}}
    lines = "include 'models/tiny.gin'", "TRAIN_STEPS = 1", "Experiment.scores = ['summary/rouge1']"
    file = table(tmp_path, corpora, [row | {"retrain": True}], *lines)
    assert len(experiment_commands(str(file), None, tmp_path / "out")) == 1
    stored = list(tmp_path.glob("out/corpora/*"))
    settings = next(tmp_path.glob("out/runs/*/job.gin")).read_text()
    assert len(stored) == 2 and all(folder.name in settings for folder in stored)
    for folder in stored:
        trained, gold = (read_lines(folder / f"{x}.jsonl")[0] for x in ("train", "test"))
        assert trained["id"] == gold["id"] and trained["keyphrases"] != gold["keyphrases"]


def test_a_row_that_trains_on_one_corpus_is_scored_on_all(learned, corpora, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "run_command", in_this_process)
    rows = [
        {"task": "lipkey_sampled_all", "grid": {"LEARNING_RATE": [0]}},
        {"task": "em:lipkey_title"},
    ]
    file = table(tmp_path, corpora, rows, "HOLD_OUT_CORPORA = 'id'")
    flags = *TINY, f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}"
    status, shown, said = attempt("experiment", file, "--output", tmp_path / "out", *flags)
    assert status == 2 and "Did you mean 'en:lipkey_title'" in said and "id, held out" in shown
    found = results(tmp_path / "out")["rows"]
    assert [(x["corpus"], x["scores"]["title/rouge1"]) for x in found] == [("en", 100), ("id", 100)]
    assert found[0]["run"] == found[1]["run"] and found[0]["grid"]["dev"] == [100]
    page = (tmp_path / "out/report.html").read_text()
    assert "lipkey_sampled_all: epochs of each task" in page and "en:lipkey_summary" in page


def test_each_corpus_has_its_decoding_tuned_on_its_own_dev(corpora, tmp_path, monkeypatch):
    tuned_on = []

    def no_trials(predictor, weights, dev, fields, judge):
        tuned_on.append({article.language for article in dev})
        return {}

    monkeypatch.setattr(processes, "run_command", in_this_process)
    monkeypatch.setattr(processes, "try_decoding", no_trials)
    file = table(tmp_path, corpora, [{"task": "lipkey_title", "tune_decoding": True}])
    ringkas("experiment", file, "--output", tmp_path / "out", *TINY)
    assert tuned_on == [{"en"}, {"id"}]
