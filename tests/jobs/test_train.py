"""A run from start to finish: what it stores, and what it then writes."""

import gzip
import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from ringkas.checkpoints.run_folder import RunFolder
from tests.commands import on_split, predict, ringkas, train
from tests.made import SHORT, read_lines, short_corpus, write_lines

FIELDS = ("summary", "title", "keyphrases")


def test_the_logs_show_a_falling_loss_up_to_the_last_step(learned):
    run, _ = learned
    lines = read_lines(run / "metrics.jsonl")
    assert [line["step"] for line in lines] == [1, *range(10, 201, 10)]
    assert lines[-1]["loss"] < lines[0]["loss"] / 100
    assert all(line["tokens_per_second"] > 0 and line["utilisation"] > 0 for line in lines)
    events = EventAccumulator(str(run / "train")).Reload().Scalars("loss")
    assert [event.step for event in events] == [line["step"] for line in lines]


def test_tensorboard_reads_the_settings_and_each_tasks_curves(learned):
    run, _ = learned
    (content,) = EventAccumulator(str(run)).Reload().PluginTagToContent("hparams").values()
    settings = parse_session_start_info_plugin_data(content).hparams
    assert settings["LEARNING_RATE"].number_value == 3e-3
    assert settings["task"].string_value == "lipkey_multitask_all"
    epochs = EventAccumulator(str(run / "train")).Reload().Scalars("epochs/lipkey_multitask_all")
    assert [event.value for event in epochs] == [1, *range(10, 201, 10)]


def test_each_target_is_evaluated_on_dev_through_its_own_task(learned):
    run, _ = learned
    for field, metric in zip(FIELDS, ("rouge1", "rouge1", "f1@m"), strict=True):
        lines = read_lines(run / "inference_eval" / f"lipkey_{field}-metrics.jsonl")
        assert [line["step"] for line in lines] == [100, 200]
        assert lines[-1][f"{field}/{metric}"] == 100


def test_eval_scores_a_split_as_score_does(learned, tmp_path):
    run, _ = learned
    # Other references than it learned, and an article with no keyphrases to score.
    records = [each | {"summary": "Bridge harga", "keyphrases": ["rain", "x"]} for each in SHORT]
    records[-1]["keyphrases"] = []
    records[0]["title"] = "x"  # The run never reads it.
    corpus = short_corpus(tmp_path / "corpus", records, ["test"])
    shown = ringkas(*on_split("eval", run, tmp_path, f"--gin.DATA_DIR={corpus}"))
    (ours,) = read_lines(tmp_path / "inference_eval" / "lipkey_multitask_all-metrics.jsonl")
    written = write_lines(tmp_path / "written.jsonl", predict(run, corpus / "test.jsonl"))
    command = "score", written, "--references", corpus / "test.jsonl", "--no-title", "--json"
    scores = json.loads(ringkas(*command))
    assert ours["summary/rouge1"] == pytest.approx(25)  # Two articles share one word of two.
    assert ours["keyphrases/f1@m"] == pytest.approx(50 / 3)
    assert ours["keyphrases/ceiling"] == pytest.approx(50 / 3)
    assert "25.0" in shown
    (job,) = read_lines(tmp_path / "evaluations.jsonl")
    assert (job["split"], job["checkpoint"]) == ("test", str(run / "checkpoint_200"))
    assert job["settings"]["decoding"]["title"]["beam_size"] == 4
    del ours["step"]
    assert ours == pytest.approx({key: scores[key] for key in ours})


def test_infer_and_predict_agree(learned, tmp_path):
    run, _ = learned
    unseen = [each | {"article": each["article"][::-1] * (1 + i)} for i, each in enumerate(SHORT)]
    corpus = short_corpus(tmp_path / "corpus", unseen, ["test"])
    ringkas(*on_split("infer", run, tmp_path, f"--gin.DATA_DIR={corpus}"))
    predictions = predict(run, corpus / "test.jsonl")
    for field in FIELDS:
        lines = read_lines(tmp_path / f"lipkey_{field}-predict.jsonl")
        expected = [each[field] for each in predictions]
        if field == "keyphrases":
            expected = list(map(" <sep> ".join, expected))
        assert [line["prediction"] for line in lines] == expected
        assert lines[0]["inputs"]["inputs_pretokenized"] == f"[ARTICLE] {unseen[0]['article']}"
        assert any(expected)


def test_the_best_checkpoint_on_dev_outlives_later_ones(learned, tmp_path):
    # So high a rate wrecks what the first step, at the foot of the warm-up, left whole.
    start = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}"
    rate = "--gin.LEARNING_RATE=3", "--gin.Optimizer.warmup=1000", "--gin.TRAIN_STEPS=16"
    kept = "--gin.EVAL_PERIOD=1", "--gin.Training.keep_checkpoints=1"
    train(tmp_path, learned[1], "lipkey_summary", start, *rate, *kept)
    run = RunFolder(tmp_path)
    scores, best = run.record.scores, run.record.best_step
    assert scores[best] == max(scores.values()) > scores[16]
    assert run.steps() == [best, 16]
    articles = learned[1] / "dev.jsonl"
    assert predict(tmp_path, articles) == predict(tmp_path / f"checkpoint_{best}", articles)


def test_training_counts_what_it_skips_cuts_and_leaves_out_and_warns_of_a_copied_lead(tmp_path):
    records = [
        *SHORT,
        {"article": "No title."},
        {"article": "Long. " * 20, "title": "Cut"},
        {"article": "Flood. Rain shut the bridge.", "title": "Flood"},
        {
            "article": "Flood\nRain shut the bridge.\nrain, bridge",
            "title": "Flood",
            "keyphrases": ["rain", "bridge"],
        },
    ]
    corpus = short_corpus(tmp_path / "corpus", records, ["train"])
    said = train(tmp_path / "run", corpus, "lipkey_title", "--gin.LANGUAGE=en")
    assert "skipped 1 of 8 articles" in said
    assert "1 sources of 7 articles were truncated" in said
    assert "tag list, which is left out: 1 in train" in said
    assert "title, which is left out: 1 in train" in said
    assert "1 of 7 bodies open with their own title" in said and "--remove-openings" in said


def test_epochs_count_whole_passes_over_the_corpus(learned, tmp_path):
    epochs = "--gin.TRAIN_STEPS=None", "--gin.TRAIN_EPOCHS=3"
    train(tmp_path, learned[1], "lipkey_sampled_all", *epochs)
    assert RunFolder(tmp_path).steps() == [3 * 3 * len(SHORT) // 4]


@pytest.mark.parametrize("first, traced", [(2, 3), (5, 2)])
def test_the_profiler_traces_three_steps_or_up_to_the_last(learned, tmp_path, first, traced):
    steps = "--gin.TRAIN_STEPS=6", f"--gin.Training.profile_step={first}"
    train(tmp_path, learned[1], "lipkey_title", *steps)
    (trace,) = tmp_path.glob("profile/**/*.trace.json.gz")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    assert sum(event.get("name") == "train_step" for event in events) == traced
