"""Which score and which articles choose a row's checkpoint and its grid's winner."""

import dataclasses
import json
import re
import shutil
import statistics
from pathlib import Path

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.corpus import read_articles, write_articles
from ringkas.eval.comparison.report_files import write_report
from ringkas.eval.comparison.results import Curves
from ringkas.jobs import experiment, experiment_commands
from ringkas.jobs.experiments import folder, predictions, processes
from ringkas.jobs.experiments.configuration import Configuration
from ringkas.jobs.experiments.job import ExperimentJob
from ringkas.jobs.experiments.selection import Selection
from tests.commands import ringkas
from tests.experiments import definition
from tests.made import SHORT, short_corpus, write_lines

STORED_RUN = Path(__file__).parents[1] / "run_v2" / "run"
SETTINGS = "include 'models/tiny.gin'", "TRAIN_STEPS = 3", "EVAL_PERIOD = 1"
METRIC = "Training.best_metric"


@pytest.fixture
def corpus(tmp_path):
    return short_corpus(tmp_path / "corpus")


def table(corpus, row, *lines):
    file = corpus.parent / "mine.gin"
    return str(definition(file, [row], *SETTINGS, "Experiment.resamples = 100", *lines))


@pytest.mark.parametrize(
    ("task", "scores", "line", "expected"),
    [
        ("lipkey_title", ["title/rouge1", "title/rougeL"], "", {}),
        ("lipkey_title", [], "", {}),
        ("lipkey_title", ["summary/rouge2", "title/rougeL"], "", {METRIC: "title/rougeL"}),
        ("lipkey_title", ["title/rougeL"], "EVAL_PERIOD = 0", {}),
        ("lipkey_title", ["title/rougeL"], f"{METRIC} = 'dev_loss'", {}),
        ("lipkey_multitask_all", ["title/rouge1"], "", {METRIC: "title/rouge1"}),
        ("lipkey_multitask_all", ["title/rouge1"], "LOSS_WEIGHTS = {'summary': 0}", {}),
        ("lipkey_sampled_all", ["title/rouge1"], "", {METRIC: "title/rouge1"}),
        ("maked_keyphrases", ["keyphrases/f1@m"], "", {}),
        (
            "maked_keyphrases",
            ["keyphrases/ceiling", "keyphrases/em_r@10"],
            "",
            {METRIC: "keyphrases/em_r@10"},
        ),
        ("lipkey_keyphrases", ["keyphrases/f1@5"], "Training.keyphrase_metric = 'rouge1'", {}),
        ("lipkey_keyphrases", [], "Experiment.convention = 'chan'", {"Data.convention": "chan"}),
        ("lipkey_title", [], "Experiment.stem_rouge = True", {"Data.stem_rouge": True}),
    ],
)
def test_a_run_is_told_the_tables_score_only_where_it_would_use_another(
    corpus, task, scores, line, expected
):
    file = table(corpus, {"task": task}, f"Experiment.scores = {scores}", line)
    configuration = Configuration(file, corpus, [], [], [])
    (row,) = configuration.experiment.all_rows()
    selection, job = Selection(configuration.experiment, {}), configuration.recipe(row.system).job
    assert selection.checkpoint_bindings(row.system, job) == expected


def test_tables_5_and_6_share_the_generator_that_table_5s_score_picks(corpus, tmp_path):
    settings = {"gin_files": ["models/tiny.gin"], "bindings": SETTINGS[1:]}
    five, six = (
        experiment_commands(f"lipkey_table{number}", corpus, tmp_path / "out", **settings)
        for number in (5, 6)
    )
    assert five[0] in six
    job = Path(five[0][2].removeprefix("--gin_file=")).read_text()
    assert f"{METRIC} = 'keyphrases/rouge1'" in job


@pytest.fixture
def used(monkeypatch):
    """Stands in for training and predicting, and lists the checkpoints that predict.

    On dev, ROUGE-1 is best at step 1, ROUGE-2 at step 2 and ROUGE-L at step 3. A run keeps its
    best and its last checkpoint. With a learning rate or a seed of 1 it gets the English titles
    right, and otherwise the Indonesian ones.
    """
    checkpoints = []
    best = {"title/rouge1": 1, "title/rouge2": 2, "title/rougeL": 3}

    def train(run, *, train):
        run.command()
        shutil.copy(run.path / "job.gin", run.path / "config.gin")
        shutil.copy(STORED_RUN / "run.json", run.path)
        job = run.recipe.job
        own, task = best[job.training.best_metric or "title/rouge1"], job.data.task
        for step in {own, 3}:
            write_lines(Path(run.path, f"checkpoint_{step}", "commit_success.txt"), [])
        log = [{"step": x} | {key: int(x == top) for key, top in best.items()} for x in (1, 2, 3)]
        write_lines(Path(run.path, "inference_eval", f"{task}-metrics.jsonl"), log)
        write_lines(Path(run.path, "metrics.jsonl"), [{"step": x, "loss": 9 - x} for x in (1, 3)])
        write_lines(Path(run.path, "dev_loss.jsonl"), [{"step": x, task: 7 - x} for x in (1, 3)])
        stored = RunFolder(run.path)
        changes = {"origin": {"corpus": None}, "schedule": {"steps": 3}}
        scores = {step: int(step == own) for step in (1, 2, 3)}
        record = dataclasses.replace(stored.record, scores=scores, **changes)
        stored.write(record, dataclasses.replace(stored.spec, task=task))

    def predict(step, inputs, output, model, **options):
        checkpoints.append(checkpoint := Path(model["initial_checkpoint"]))
        settings = checkpoint.with_name("job.gin").read_text()
        known = "en" if re.search("(RATE|SEED) = 1\n", settings) else "id"
        articles = read_articles(inputs)
        wrong = {"title": "Wrong"}
        written = (x if x.language == known else dataclasses.replace(x, **wrong) for x in articles)
        write_articles(written, output)

    monkeypatch.setattr(folder.Run, "finish", train)
    monkeypatch.setattr(processes, "predict_in_child", predict)
    monkeypatch.setattr("ringkas.jobs.experiments.job.write_report", lambda *_: None)
    return checkpoints


def judged_by(corpus, score):
    file = table(corpus, {"task": "lipkey_title"}, f"Experiment.scores = ['title/{score}']")
    found = experiment(file, corpus, corpus.parent / "out")
    assert found["failed"] == []
    return found


def test_another_score_reuses_a_run_only_if_that_kept_its_best_checkpoint(corpus, used):
    for score in ("rouge1", "rougeL", "rouge2", "rouge1"):
        judged_by(corpus, score)
    assert [x.name for x in used] == ["checkpoint_1", "checkpoint_3", "checkpoint_2"]
    assert used[0].parent == used[1].parent != used[2].parent


def test_the_report_has_a_runs_losses_and_the_score_that_picks_its_checkpoint(corpus, used):
    judged_by(corpus, "rouge1")
    file = table(corpus, {"task": "lipkey_title"}, "Experiment.scores = ['title/rougeL']")
    job = ExperimentJob(Configuration(file, corpus, [], [], []), corpus.parent / "out")
    results = job.run(train=False)
    expected = Curves(loss={1: 8, 3: 6}, dev={1: 0, 2: 0, 3: 1}, dev_loss={1: 6, 3: 4})
    assert results[0].curves == {"lipkey_title": expected}
    write_report(results, job.report_folder)
    assert "Loss on dev" in (job.report_folder / "report.html").read_text(encoding="utf-8")


def test_an_earlier_releases_run_is_never_trained_again(corpus, used, tmp_path, caplog):
    judged_by(corpus, "rouge1")
    (tmp_path / "out" / "experiment.json").write_text(json.dumps({"format_version": 1}))
    for _ in range(2):
        judged_by(corpus, "rouge2")
    assert {x.parent for x in used} == {used[0].parent}
    assert "did not keep its best checkpoint by title/rouge2" in caplog.text


def test_predictions_are_reused_only_with_the_same_code_and_checkpoint(corpus, used, monkeypatch):
    for _ in range(2):
        judged_by(corpus, "rouge1")
    assert len(used) == 1
    (used[0] / "_CHECKPOINT_METADATA").write_text("{}")  # As if it had been trained again.
    judged_by(corpus, "rouge1")
    assert len(used) == 2
    monkeypatch.setattr(predictions, "code_digest", lambda: "another release")
    judged_by(corpus, "rouge1")
    assert used == [used[0]] * 3


def test_other_code_extracts_again(corpus, used, monkeypatch):
    file = table(corpus, {"method": "lead"})
    (before,) = experiment(file, corpus, corpus.parent / "out")["rows"]
    monkeypatch.setattr(predictions, "code_digest", lambda: "another release")
    (after,) = experiment(file, corpus, corpus.parent / "out")["rows"]
    assert after["predictions"] != before["predictions"]


def test_a_grid_is_decided_by_the_mean_over_seeds_and_each_seed_is_reported(corpus, used):
    short_corpus(corpus, SHORT[:3], ["test"])  # Two in English, and one in Indonesian.
    short_corpus(corpus, [SHORT[0], SHORT[1], SHORT[3]], ["dev"])  # The other way round.
    row = {"task": "lipkey_title", "grid": {"LEARNING_RATE": [1, 2]}}
    file = table(corpus, row, "Experiment.seeds = [1, 4]", "Experiment.scores = ['title/rouge1']")
    output = corpus.parent / "out"
    assert len(experiment_commands(file, corpus, output)) == 4
    row = experiment(file, corpus, output)["rows"][0]
    assert row["grid"]["dev"] == pytest.approx([100 / 3, 50])
    assert row["grid"]["chosen"] == {"LEARNING_RATE": 2} and row["articles"] == 3
    for seed, files in zip((1, 4), row["seeds"], strict=True):
        settings = (output / files["run"] / "job.gin").read_text()
        assert f"RANDOM_SEED = {seed}\n" in settings and "LEARNING_RATE = 2\n" in settings
        assert files["seed"] == seed and files["predictions"].startswith(files["run"])
    by_seed = [200 / 3, 100 / 3]
    assert row["scores_by_seed"]["title/rouge1"] == pytest.approx(by_seed)
    assert row["deviations"]["title/rouge1"] == pytest.approx(statistics.stdev(by_seed))
    assert "50.0 ± 23.6" in ringkas("experiment", file, "--data", corpus, "--output", output)


def test_a_grids_points_that_differ_only_in_decoding_share_a_run(corpus, used):
    grid = {"LEARNING_RATE": [1, 2], "title/Decoding.beam_size": [1, 2, 3]}
    file = table(corpus, {"task": "lipkey_title", "grid": grid})
    assert len(experiment_commands(file, corpus, corpus.parent / "out")) == 2
    row = experiment(file, corpus, corpus.parent / "out")["rows"][0]
    assert len(row["grid"]["dev"]) == len(used) == 6  # Dev and test hold the same articles.
    assert len({checkpoint.parent for checkpoint in used}) == 2


def test_a_run_that_was_trained_with_a_points_decoding_serves_that_point(corpus, used):
    output = corpus.parent / "out"
    for beams in (1, 2):
        row = {"task": "lipkey_title", "bindings": {"Decoding.beam_size": beams}}
        experiment(table(corpus, row), corpus, output)
    file = table(corpus, {"task": "lipkey_title", "grid": {"Decoding.beam_size": [1, 2]}})
    assert experiment_commands(file, corpus, output) == []
    assert experiment(file, corpus, output, train=False)["failed"] == []


def test_a_wrong_decoding_in_a_grid_fails_its_row_before_training(corpus, used):
    file = table(corpus, {"task": "lipkey_title", "grid": {"Decoding.beam_size": [1, 0]}})
    (failed,) = experiment(file, corpus, corpus.parent / "out")["failed"]
    assert "Decoding.beam_size must be" in failed["error"]
    assert not (corpus.parent / "out" / "runs").exists()


_BOTH = "MIXTURES = {'m': {'maked_en_title': 1, 'maked_id_title': 1}}"


@pytest.mark.parametrize(
    ("row", "lines", "trained"),
    [
        ({"task": "m"}, [_BOTH, "HOLD_OUT_LANGUAGES = 'en'"], SHORT),
        ({"task": "m", "bindings": {"HOLD_OUT_LANGUAGES": "en"}}, [_BOTH], SHORT),
        ({"task": "m"}, [_BOTH.replace("1", "0", 1)], SHORT),
        ({"task": "maked_id_title"}, [], SHORT),
        ({"task": "lipkey_title"}, [], SHORT[1::2]),
    ],
)
def test_only_the_trained_languages_choose_a_grids_winner(corpus, used, row, lines, trained):
    short_corpus(corpus, trained, ["train"])
    short_corpus(corpus, SHORT[:3], ["dev"])  # Most of it is English.
    row = row | {"grid": {"LEARNING_RATE": [1, 2]}}
    file = table(corpus, row, "Experiment.scores = ['title/rouge1']", *lines)
    grid = experiment(file, corpus, corpus.parent / "out")["rows"][0]["grid"]
    assert grid["dev"] == [0, 100] and grid["chosen"] == {"LEARNING_RATE": 2}
