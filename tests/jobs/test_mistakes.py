"""Each mistake gets exit status 2 and one message, and leaves no run behind."""

import pytest
import seqio

from tests.commands import on_split, refusal, training
from tests.made import SHORT, short_corpus


@pytest.fixture(autouse=True)
def _no_tasks_of_earlier_jobs():
    seqio.TaskRegistry.reset()
    seqio.MixtureRegistry.reset()


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--gin.TRAIN_STEP=5", "Did you mean 'TRAIN_STEPS'"),
        ("--gin.TRAIN_STEPS=None", "Set TRAIN_STEPS or TRAIN_EPOCHS"),
        ("--gin.TRAIN_STEPS=many", "TRAIN_STEPS must be a whole number"),
        ("--gin.TRAIN_STEPS", "has no value"),
        ("--gin.MODEL_DIR=None", "is not set"),
        ("--gin.MIXTURE_OR_TASK_NAME=lipkey_sumary", "Did you mean 'lipkey_summary'"),
        ("--gin.MIXTURE_OR_TASK_NAME=maked_ta_keyphrases", "finds no article in 'ta'"),
        ("--gin.MIXTURES={'mine': {'lipkey_titel': 1}}", "Did you mean 'lipkey_title'"),
        ("--gin.MIXTURES={'mine': {'lipkey_title': -1}}", "weight of lipkey_title"),
        ("--gin.DATA_DIR=nowhere", "nowhere does not exist"),
        ("--gin.DATA_DIR=None", "needs a corpus"),
        ("--gin.NUM_MICROBATCHES=3", "multiple of 3"),
        ("--gin.NUM_PARTITIONS=2", "does not divide the number of devices"),
        ("--gin.DTYPE=float16", "overflow its range"),
        ("--gin.TASK_FEATURE_LENGTHS={'input': 9}", "TASK_FEATURE_LENGTHS must be like"),
        ("--gin.Optimizer.name=adamm", "Did you mean 'adam'"),
        ("--gin.Optimizer.warm_up=5", "Did you mean 'warmup'"),
        ("--gin.Decoding.beam_size=0", "Decoding.beam_size"),
        ("--gin_file=models/flan_t5_smal.gin", "Did you mean 'models/flan_t5_small.gin'"),
        ("--gin.INITIAL_CHECKPOINT_PATH=/no/such/model", "does not exist"),
    ],
)
def test_a_mistaken_setting_is_named(tmp_path, flag, expected):
    corpus = short_corpus(tmp_path / "corpus")
    assert expected in refusal(*training(tmp_path / "run", corpus, "lipkey_summary", flag))
    assert not (tmp_path / "run" / "run.json").exists()


@pytest.mark.parametrize("metric", ["summary/rogue1", "title/rouge1", "summary/focus"])
def test_a_best_metric_that_is_never_scored_is_refused_before_training(learned, tmp_path, metric):
    flags = f"--gin.Training.best_metric={metric}", "--gin.EVAL_PERIOD=2"
    said = refusal(*training(tmp_path, learned[1], "lipkey_summary", *flags))
    assert f"Unknown Training.best_metric {metric!r}" in said
    assert not (tmp_path / "run.json").exists()


def test_another_tools_checkpoints_are_not_taken_for_leftovers(learned, tmp_path):
    (tmp_path / "checkpoint_1000").mkdir()
    assert "has no run.json" in refusal(*training(tmp_path, learned[1], "lipkey_summary"))
    assert (tmp_path / "checkpoint_1000").is_dir()


def test_a_missing_macro_is_named(tmp_path):
    arguments = training(tmp_path, short_corpus(tmp_path / "corpus"), "lipkey_summary")
    for macro in ("MODEL_DIR", "MIXTURE_OR_TASK_NAME", "DATA_DIR", "TRAIN_STEPS"):
        assert macro in refusal(*(each for each in arguments if f"{macro}=" not in each))


def test_a_malformed_record_is_named_by_file_and_line(tmp_path):
    corpus = short_corpus(tmp_path / "corpus")
    with (corpus / "dev.jsonl").open("a") as file:
        file.write('{"article": \n')
    message = refusal(*training(tmp_path / "run", corpus, "lipkey_summary"))
    assert "dev.jsonl" in message
    assert "line 5" in message


def test_a_task_whose_field_the_corpus_lacks_is_refused(tmp_path):
    corpus = short_corpus(tmp_path / "corpus", [each | {"title": None} for each in SHORT])
    message = refusal(*training(tmp_path / "run", corpus, "lipkey_summary_given_title"))
    assert "needs 'title'" in message


def test_a_missing_split_or_run_is_named(learned, tmp_path):
    corpus = short_corpus(tmp_path / "corpus", splits=["dev"])
    assert "no train split" in refusal(*training(tmp_path / "run", corpus, "lipkey_summary"))
    assert "no test split" in refusal(
        *on_split("eval", learned[0], tmp_path, f"--gin.DATA_DIR={corpus}")
    )
    assert "has no run.json" in refusal("predict", corpus, corpus / "dev.jsonl")
