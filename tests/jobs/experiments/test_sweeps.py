"""Experiments with a grid, several models, a zero-shot row or held-out languages."""

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.corpus import read_articles
from ringkas.eval.comparison.report_files import _smoothed
from ringkas.eval.comparison.results import Curves
from ringkas.eval.writer import Writer
from ringkas.jobs.experiments import processes
from ringkas.jobs.experiments.definition import Experiment
from ringkas.metrics import score_articles
from tests import made_models
from tests.commands import attempt, refusal, ringkas
from tests.experiments import definition, experiment, in_this_process, results
from tests.made import SAMPLE, SHORT, short_corpus


@pytest.fixture(autouse=True)
def _one_process(monkeypatch):
    monkeypatch.setattr(processes, "run_command", in_this_process)


def test_a_grid_over_decoding_trains_once_and_is_decided_on_dev(learned, tmp_path):
    # The initial weights know dev by heart, and one title of the other splits.
    others = [x | {"title": y["title"]} for x, y in zip(SHORT, SHORT[::-1], strict=True)]
    corpus = short_corpus(tmp_path / "corpus", [*others[:3], SHORT[3]])
    short_corpus(corpus, SHORT, ["dev"])
    rows = [{"name": "swept", "task": "lipkey_title", "grid": {"Decoding.min_length": [20, 0]}}]
    lines = "Experiment.seeds = [3]", "Experiment.scores = ['title/rouge1']"
    file, output = definition(tmp_path / "mine.gin", rows, *lines), tmp_path / "out"
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LEARNING_RATE=0"
    printed = ringkas(*experiment(file, corpus, output, *flags))

    (row,) = results(output)["rows"]
    assert row["grid"]["chosen"] == {"Decoding.min_length": 0}
    assert row["grid"]["dev"][0] < row["grid"]["dev"][1] == 100
    (run,) = output.glob("runs/*")
    assert run == output / row["run"] and RunFolder(run).record.schedule["seed"] == 3
    written = read_articles(output / row["predictions"], require_body=False)
    score = score_articles(written, read_articles(corpus / "test.jsonl"))["title/rouge1"]
    assert row["scores"]["title/rouge1"] == score == 25 and "100.00 (chosen)" in printed


def test_generated_titles_get_the_fitted_lead_beside_them(learned, tmp_path):
    records = [x | {"title": " ".join(x["article"].split()[:2])} for x in SHORT]
    corpus = short_corpus(tmp_path / "corpus", records)
    rows = [{"method": "lead"}, {"name": "model", "task": "lipkey_title", "zero_shot": True}]
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.Experiment.fitted_lead=True"
    file, output = definition(tmp_path / "mine.gin", rows), tmp_path / "out"
    printed = ringkas(*experiment(file, corpus, output, *flags))

    plain, model, fitted = results(output)["rows"]
    assert plain["lengths"] == {"summary": {"predictions": 4.25, "references": 2}}
    assert (fitted["name"], fitted["baseline"]) == ("fitted Lead", "model")
    assert fitted["scores"] == {"title/rouge1": 100, "title/rouge2": 100, "title/rougeL": 100}
    assert model["lengths"] == {"title": {"predictions": 1, "references": 2}}
    assert ["references", "2.0", "2.0"] in map(str.split, printed.splitlines())

    (corpus / "train.jsonl").unlink()  # With nothing to fit on, the table has no such row.
    ringkas(*experiment(file, corpus, output, *flags))
    assert [row["name"] for row in results(output)["rows"]] == ["lead", "model"]


def test_a_generators_row_takes_top(learned, tmp_path):
    usual = {"task": "lipkey_keyphrases", "zero_shot": True}
    file = definition(tmp_path / "mine.gin", [usual, usual | {"name": "ranked", "top": 1}])
    flag = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}"
    ringkas(*experiment(file, learned[1], tmp_path / "out", flag))
    lengths = [row["lengths"]["keyphrases"] for row in results(tmp_path / "out")["rows"]]
    assert [each["predictions"] for each in lengths] == [1.75, 1]


def test_a_zero_shot_row_trains_nothing_and_follows_its_prompt(tmp_path):
    weights, corpus = made_models.tiny_mt5(tmp_path / "mt5"), short_corpus(tmp_path / "corpus")
    usual = {"task": "lipkey_title", "zero_shot": True}
    rows = [usual, usual | {"name": "asked", "bindings": {"PROMPTS": {"title": "Headline:"}}}]
    file = definition(tmp_path / "mine.gin", rows, "Experiment.seeds = [0, 1]")
    arguments = experiment(file, corpus, tmp_path / "out")
    assert "needs pretrained weights" in attempt(*arguments)[2]
    arguments.append(f"--gin.INITIAL_CHECKPOINT_PATH={weights}")
    assert ringkas(*arguments, "--print-commands") == ""
    ringkas(*arguments)
    first, second = results(tmp_path / "out")["rows"]
    assert first["name"] == "lipkey_title, zero-shot" and first.keys().isdisjoint({"run", "seeds"})
    texts = [(tmp_path / "out" / row["predictions"]).read_text() for row in (first, second)]
    assert texts[0] != texts[1] and "Reusing" in attempt(*arguments)[2]
    assert "may take half" in attempt(*arguments, f"--gin.PROMPTS={{'title': '{'so ' * 99}'}}")[2]


def test_each_model_gets_every_task_and_is_tested_against_its_own_baseline():
    rows = [{"method": "lead"}, {"name": "plain", "task": "a"}, {"name": "given", "task": "b"}]
    figures = {"plain": {"mT5": [1], "BERT": [2]}}
    paper = {"source": "", "corpus": "", "scores": ["summary/rouge1"], "figures": figures}
    models = {"mT5": "one.gin", "other": ["two.gin", "recipe.gin"]}
    table = Experiment(rows=rows, baseline="plain", models=models, paper=paper)
    assert [(row.name, row.baseline, list(row.system.gin_files)) for row in table.all_rows()] == [
        ("lead", "mT5: plain", []),
        ("mT5: plain", "mT5: plain", ["one.gin"]),
        ("mT5: given", "mT5: plain", ["one.gin"]),
        ("other: plain", "mT5: plain", ["two.gin", "recipe.gin"]),
        ("other: given", "other: plain", ["two.gin", "recipe.gin"]),
    ]
    expected = {"mT5: plain": {"mT5": [1]}, "other: plain": figures["plain"]}
    assert table.paper_figures().figures == expected


def test_table_4_for_two_models_has_14_runs(tmp_path):
    flags = "--gin.MODELS=models/mt5_base.gin,models/mbart_large_50.gin", "--gin.TRAIN_STEPS=1"
    command = "experiment", "lipkey_table4", "--data", SAMPLE, "--output", tmp_path
    assert len(set(ringkas(*command, *flags, "--print-commands").splitlines())) == 14


@pytest.mark.parametrize(
    ("row", "line", "message"),
    [
        ({"task": "lipkey_title", "grid": {"LEARNING_RATE": 0.1}}, "", "grid must be like"),
        ({"task": "lipkey_title", "grid": {"RANDOM_SEED": [1, 2]}}, "", "luckiest seed"),
        ({"method": "lead", "grid": {"top": [1, 2]}}, "", "only a task reads"),
        ({"task": "lipkey_title"}, "Experiment.seeds = [1, 1]", "a seed twice"),
        ({"task": "lipkey_title"}, "Experiment.seeds = 3", "must be a list"),
    ],
)
def test_a_wrong_sweep_is_refused(tmp_path, row, line, message):
    file = definition(tmp_path / "mine.gin", [row], line)
    assert message in refusal(*experiment(file, SAMPLE, tmp_path))


def test_held_out_languages_get_rows_of_their_own(tmp_path):
    records = [x | {"summary": x["article"]} if x["language"] == "id" else x for x in SHORT]
    file = definition(tmp_path / "mine.gin", [{"method": "lead"}], "HOLD_OUT_LANGUAGES = ['id']")
    ringkas(*experiment(file, short_corpus(tmp_path / "corpus", records), tmp_path))
    scores = {row["language"]: row["scores"]["summary/rouge1"] for row in results(tmp_path)["rows"]}
    assert scores["held out"] == 100 > scores["all"] > scores["trained on"]


def test_the_curves_of_several_seeds_are_averaged_where_all_have_a_value():
    early = Curves(loss={1: 4, 2: 2}, dev={2: 10}, dev_loss={})
    late = Curves(loss={1: 6, 2: 4, 3: 1}, dev={2: 20, 3: 30}, dev_loss={3: 1})
    assert Curves.mean([late, early]) == Curves(loss={1: 5, 2: 3}, dev={2: 15}, dev_loss={})


def test_smoothing_keeps_a_curves_start_and_trend_and_takes_out_its_noise():
    smoothed = _smoothed({step: 100 - step + 5 * (-1) ** step for step in range(100)})
    assert smoothed[0] == 105
    assert all(abs(smoothed[step] - (100 - step)) < 0.5 for step in range(20, 90))


def test_rows_that_withhold_fields_share_a_run_that_then_does_not_read_them(
    learned, tmp_path, monkeypatch
):
    read, order = [], Writer.order

    def watched(writer, article, given, *more):
        read.append(given)
        return order(writer, article, given, *more)

    monkeypatch.setattr(Writer, "order", watched)
    rows = [{"name": "alone", "task": "both", "withhold": ["title"]}, {"task": "both"}]
    mixture = "MIXTURES = {'both': {'lipkey_summary': 1, 'lipkey_summary_given_title': 1}}"
    file = definition(tmp_path / "mine.gin", rows, mixture, "EVAL_PERIOD = 0")
    ringkas(*experiment(file, learned[1], tmp_path / "out"))
    alone, given = results(tmp_path / "out")["rows"]
    assert alone["run"] == given["run"]
    assert read == [()] * len(SHORT) + [("title",)] * len(SHORT)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"fields": ["sumary"]}, "Did you mean 'summary'"),
        ({"decoding": {"titel": {"beam_size": 1}}}, "Did you mean 'title'"),
        ({"withhold": "title"}, "must be a list"),
        ({"withhold": ["article"]}, "reads no 'article' beside the article"),
        ({"withhold": ["title"]}, "never learns to write the summary without the title"),
        ({"withhold": ["title"], "zero_shot": True}, "choose a task that reads less"),
        ({"withhold": ["keyphrases"], "keyphrases_from": {"method": "rake"}}, "withholds the"),
    ],
)
def test_a_row_that_asks_the_impossible_is_refused_before_training(tmp_path, row, expected):
    file = definition(tmp_path / "mine.gin", [{"task": "lipkey_summary_given_title", **row}])
    status, _, said = attempt(*experiment(file, SAMPLE, tmp_path / "out"))
    assert status == 2 and expected in said
    assert not list(tmp_path.glob("out/runs/*"))


def test_a_row_may_write_some_fields_and_decode_each_in_its_own_way(learned, tmp_path):
    usual = {"task": "lipkey_multitask_summary_title", "zero_shot": True}
    limits = {"max_words": 1, "summary": {"max_words": 2}}
    rows = [usual | {"decoding": limits}, usual | {"name": "titles", "fields": ["title"]}]
    file = definition(tmp_path / "mine.gin", rows)
    flag = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}"
    ringkas(*experiment(file, learned[1], tmp_path / "out", flag))
    limited, titles = (row["lengths"] for row in results(tmp_path / "out")["rows"])
    assert {field: x["predictions"] for field, x in limited.items()} == {"summary": 2, "title": 1}
    assert list(titles) == ["title"]
