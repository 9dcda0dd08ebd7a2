"""What carries over from T5X: the marker in the source, its vocabularies, metrics and macros."""

import argparse
import logging
import re
from pathlib import Path

import gin
import pytest
import seqio
from huggingface_hub import hf_hub_download

from ringkas import tasks
from ringkas.checkpoints.run_folder import RunFolder
from ringkas.cli.gin_flags import parse_gin_flags
from ringkas.errors import UserError
from ringkas.jobs import Training, gin_config, gin_jobs
from ringkas.vocabulary.base import ByteVocabulary
from ringkas.vocabulary.pretrained import load_vocabulary
from tests.commands import (
    BY_HEART,
    finish,
    on_split,
    predict,
    refusal,
    ringkas,
    train,
    training,
)
from tests.forks import fork
from tests.made import SHORT, read_lines, short_corpus

FLAN, BYTES = "google/flan-t5-small", ByteVocabulary()
LENGTHS = {"inputs": 64, "targets": 24}
_RANKING = """
import numpy as np, seqio, tensorflow as tf

def examples(split, shuffle_files, seed=None):
    pairs = {"inputs": ["rain", "sun", "wind"], "targets": ["RAIN", "SUN", "WIND"]}
    return tf.data.Dataset.from_tensor_slices(pairs)

seqio.TaskRegistry.remove("ranking")
seqio.TaskRegistry.add(
    "ranking",
    source=seqio.FunctionDataSource(examples, splits=["train", "validation"]),
    preprocessors=[seqio.preprocessors.tokenize, seqio.preprocessors.append_eos_after_trim],
    output_features=dict.fromkeys(["inputs", "targets"], seqio.Feature(seqio.ByteVocabulary())),
    metric_fns=[
        lambda targets, predictions: {"seen": len(predictions)},
        lambda targets, scores: {"log_likelihood": np.sum(scores)},
        lambda targets, predictions, aux_values: {"confidence": np.max(aux_values["scores"])},
    ],
)
"""


def test_with_the_marker_in_the_source_each_target_is_an_example_with_its_own_inputs(tmp_path):
    records = [SHORT[0], SHORT[1] | {"title": None}]
    tasks.register(short_corpus(tmp_path, records), "bytes", marker_in_source=True)
    dataset = seqio.get_mixture_or_task("lipkey_multitask_all").get_dataset(LENGTHS, shuffle=False)
    pairs = [(x["inputs"], x["targets"]) for x in dataset.as_numpy_iterator()]
    assert [BYTES.decode(source) for source, _ in pairs[:3]] == [
        f"{marker} [ARTICLE] {SHORT[0]['article']}"
        for marker in ("[SUMMARY]", "[TITLE]", "[KEYPHRASES]")
    ]
    assert [BYTES.decode(target) for _, target in pairs[2:]] == [
        "[KEYPHRASES] rain <sep> road",
        "[SUMMARY] Harga naik",
        "[KEYPHRASES] pasar <sep> harga",
    ]


def test_a_run_remembers_that_its_marker_is_in_the_source(learned, tmp_path):
    run, corpus, flag = tmp_path / "run", learned[1], "--gin.MARKER_IN_SOURCE=True"
    job = corpus, "lipkey_multitask_summary_title", *BY_HEART, "--gin.TRAIN_STEPS=60"
    job += (f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}",)
    train(run, *job, flag)
    written = predict(run, corpus / "test.jsonl")
    assert [(x["title"], x["summary"]) for x in written] == [
        (x["title"], x["summary"]) for x in SHORT
    ]
    ringkas("export", run, tmp_path / "export")
    assert "`[TITLE] [ARTICLE] The body.`" in (tmp_path / "export" / "README.md").read_text()
    for weights in (run, tmp_path / "export"):
        flags = "--gin.MARKER_IN_SOURCE=False", f"--gin.CHECKPOINT_PATH={weights}"
        flags += ("--gin.MIXTURE_OR_TASK_NAME=lipkey_title",)
        ringkas(*on_split("infer", run, tmp_path, *flags))
        first = read_lines(tmp_path / "lipkey_title-predict.jsonl")[0]
        assert first["inputs"]["inputs_pretokenized"].startswith("[TITLE] [ARTICLE] Rain")
        assert first["prediction"] == "Storm"
    assert "another MARKER_IN_SOURCE" in refusal(*training(run, *job))


def test_the_documented_recipe_gives_t5x_its_own_vocabulary_and_well_posed_tasks(
    tmp_path, monkeypatch
):
    page = (Path(__file__).parents[2] / "docs" / "t5x.md").read_text()
    module, gin_file = (
        re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "gin")
    )
    file = hf_hub_download(FLAN, "spiece.model")
    (tmp_path / "lipkey_tasks.py").write_text(re.sub(r"gs://[^\"]+", file, module))
    short_corpus(tmp_path / "corpus")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    gin.clear_config()
    gin.parse_config(re.sub(r"include .*", "", gin_file))  # Those files are T5X's.
    name = gin.query_parameter("%MIXTURE_OR_TASK_NAME")
    theirs, ours = seqio.SentencePieceVocabulary(file), load_vocabulary(FLAN)
    mixture = seqio.get_mixture_or_task(name)
    assert [feature.vocabulary for feature in mixture.output_features.values()] == [theirs, theirs]

    converter = seqio.EncDecFeatureConverter(pack=False)
    rows = list(seqio.get_dataset(name, LENGTHS, converter, "train", seed=0).as_numpy_iterator())
    assert len({row["encoder_input_tokens"].tobytes() for row in rows}) == len(rows) > 8
    assert {row["encoder_input_tokens"][0] for row in rows} == {*ours.target_marker_ids.values()}

    def perfect(dataset):
        return [(i, row["decoder_target_tokens"]) for i, row in dataset.as_numpy_iterator()]

    evaluator = seqio.Evaluator(name, converter, "validation", sequence_length=LENGTHS)
    scores = evaluator.evaluate(compute_metrics=True, predict_fn=perfect)[0].result()
    assert scores["lipkey_keyphrases"]["keyphrases/f1@m"] == 100
    assert scores["lipkey_title"]["title/rouge1"] == 100


def test_a_vocabulary_that_cannot_take_the_markers_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot take our markers"):
        tasks.register(short_corpus(tmp_path), seqio.PassThroughVocabulary(9))


def test_metrics_may_take_scores_and_config_gin_finds_the_module_from_any_folder(tmp_path):
    code, run = tmp_path / "code", tmp_path / "run"
    code.mkdir()
    (code / "ranking_tasks.py").write_text(_RANKING)
    (code / "mine.gin").write_text("import ranking_tasks\nUSE_CACHED_TASKS = False\nZ_LOSS = 1e-4")
    flags = f"--gin_file={code}/mine.gin", "--gin.Training.best_metric=log_likelihood"
    said = train(run, None, "ranking", *flags, "--gin.EVAL_PERIOD=2")
    assert "USE_CACHED_TASKS has no effect: every task" in said and "Z_LOSS has no effect" in said
    (scores,) = read_lines(run / "inference_eval" / "ranking-metrics.jsonl")
    (losses,) = read_lines(run / "dev_loss.jsonl")
    tokens = len("RAIN.SUN.WIND.")
    assert scores["log_likelihood"] == pytest.approx(-tokens * losses["ranking"])
    assert scores["seen"] == 3 and scores["confidence"] < 0
    assert RunFolder(run).record.scores == {2: pytest.approx(scores["log_likelihood"])}

    parse = f"from ringkas.jobs.gin_config import parse; parse(['{run}/config.gin'], [], [])"
    (code / "ranking_tasks.py").write_text("print('found')")
    assert finish(fork(code=f"import ringkas.jobs.gin_jobs; {parse}"))[0] == "found\n"


def bound_training(*bindings, search_paths=()):
    gin_config.parse(["runs/finetune.gin"], ["TRAIN_STEPS=1", *bindings], search_paths)
    gin_config.check_macros()
    gin_config.drop_unset()
    return Training(**gin.get_bindings(gin_jobs.Training))


def test_label_smoothing_is_set_by_t5xs_macro(caplog):
    assert bound_training("LABEL_SMOOTHING=0.1").label_smoothing == 0.1 and not caplog.text
    both = "LABEL_SMOOTHING=0.1", "Training.label_smoothing=0.2"
    assert bound_training(*both).label_smoothing == 0.2 and "has no effect" in caplog.text


def test_a_macro_that_t5x_leaves_at_none_has_its_default():
    names = "LABEL_SMOOTHING", "RANDOM_SEED", "NUM_MICROBATCHES", "MIXTURE_OR_TASK_MODULE"
    assert bound_training(*(f"{name}=None" for name in names)) == Training(steps=1)


def test_mixture_or_task_module_is_imported_and_recorded(tmp_path):
    (tmp_path / "t5x_users_tasks.py").touch()
    bound_training("MIXTURE_OR_TASK_MODULE=t5x_users_tasks", search_paths=[str(tmp_path)])
    assert "import t5x_users_tasks" in gin_config.config_text()


@pytest.mark.parametrize(
    ("steps", "includes", "planned_before", "trained"),
    [
        (20_000, None, None, 20_000),
        (1_020_000, True, None, 20_000),
        (1_020_000, False, None, 1_020_000),
        (1_020_000, None, 1_020_000, 1_020_000),
    ],
)
def test_train_steps_may_include_a_t5x_checkpoints_steps(steps, includes, planned_before, trained):
    settings = Training(steps, steps_include_pretraining=includes)
    assert settings.after_pretraining(1_000_000, planned_before).steps == trained


def test_train_steps_with_two_readings_is_refused_with_both(learned, tmp_path):
    (start := tmp_path / "checkpoint_1000000").mkdir()
    (start / "checkpoint").touch()
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={start}", "--gin.TRAIN_STEPS=1020000"
    said = refusal(*training(tmp_path / "run", learned[1], "lipkey_title", *flags))
    assert "20000 more steps, as in T5X, or 1020000 more" in said
    with pytest.raises(UserError, match="already at step"):
        Training(20_000, steps_include_pretraining=True).after_pretraining(1_000_000, None)


def test_absls_logging_flags_work(tmp_path):
    switches = "--alsologtostderr", "--logtostderr=true", "--nologtostderr", "--stderrthreshold=0"
    arguments = [*switches, "--v=-1", f"--log_dir={tmp_path}", "--gin.A=1"]
    assert parse_gin_flags(argparse.ArgumentParser(), arguments).gin_bindings == ["A=1"]
    logger = logging.getLogger("ringkas")
    logger.info("A notice.")
    logger.warning("A warning.")
    logger.handlers[-1].close()
    (file,) = tmp_path.iterdir()
    assert "A warning." in file.read_text() and "A notice." not in file.read_text()


def test_lipkeys_recipe_picks_keyphrase_checkpoints_by_rouge_1(learned, tmp_path):
    # The run writes "rain" and "road" apart: that has every word, and no whole phrase.
    joined = short_corpus(tmp_path / "corpus", [SHORT[0] | {"keyphrases": ["rain road"]}])
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LEARNING_RATE=0"
    flags += ("--gin_file=runs/lipkey.gin", "--gin.NUM_MICROBATCHES=1", "--gin.EVAL_PERIOD=2")
    assert "highest keyphrases/rouge1" in train(tmp_path, joined, "lipkey_keyphrases", *flags)
    assert RunFolder(tmp_path).record.scores == {2: 100}
