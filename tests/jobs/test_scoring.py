"""Teacher-forced scores and dev loss, and evaluating weights that ringkas did not train."""

import shutil

import pytest
import torch
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.jobs import Data, Hardware, evaluate
from tests import made_models
from tests.commands import on_split, refusal, ringkas, train, training
from tests.made import SAMPLE, SHORT, read_lines, short_corpus

FLAN = "google/flan-t5-small"
_FIELDS = ("summary", "title", "keyphrases")


def their_scores(name, pairs, forced=0):
    """Each target's log-probability by transformers, and its number of tokens."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer, found = transformers.AutoTokenizer.from_pretrained(name), []
    for source, target in pairs:
        labels = tokenizer(target, return_tensors="pt").input_ids
        with torch.no_grad():
            logits = model(**tokenizer(source, return_tensors="pt"), labels=labels).logits
        chosen = logits[0].log_softmax(-1).gather(1, labels.T)[forced:]
        found.append((chosen.sum().item(), len(chosen)))
    return found


def untrained(command, weights, corpus, task, output, *more):
    return [
        command,
        f"--gin_file=runs/{command}.gin",
        f"--gin.CHECKPOINT_PATH={weights}",
        f"--gin.{command.upper()}_OUTPUT_DIR={output}",
        f"--gin.DATA_DIR={corpus}",
        f"--gin.MIXTURE_OR_TASK_NAME={task}",
        "--gin.DTYPE=float32",
        *more,
    ]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A run of the sampled mixture that is judged by its dev loss, and its export."""
    folder = tmp_path_factory.mktemp("scored")
    corpus = short_corpus(folder / "corpus")
    short_corpus(corpus, [*SHORT[:3], SHORT[3] | {"title": None}], ["dev"])
    flags = "--gin.TRAIN_STEPS=6", "--gin.EVAL_PERIOD=2", "--gin.Training.best_metric=dev_loss"
    flags += ("--gin.Training.keep_checkpoints=3", "--gin.Decoding.beam_size=1")
    said = train(folder / "run", corpus, "lipkey_sampled_all", *flags)
    ringkas("export", folder / "run", folder / "export")
    return folder, said


def test_dev_loss_and_scores_are_transformers_whatever_the_batch(scored, tmp_path):
    folder, _ = scored
    pairs = [(f"[ARTICLE] {x['article']}", f"[TITLE] {x['title']}") for x in SHORT[:3]]
    scores, counts = zip(*their_scores(folder / "export", pairs, forced=1), strict=True)
    last = read_lines(folder / "run" / "dev_loss.jsonl")[-1]
    assert last["lipkey_title"] == pytest.approx(-sum(scores) / sum(counts), abs=1e-4)
    mean = sum(last[f"lipkey_{field}"] for field in _FIELDS) / 3
    assert last["lipkey_sampled_all"] == pytest.approx(mean)
    for size in (1, 3):
        flags = (
            "--gin.INFER_MODE=score",
            "--gin.SPLIT=dev",
            "--gin.MIXTURE_OR_TASK_NAME=lipkey_title",
        )
        size_flag = f"--gin.Hardware.decode_batch_size={size}"
        ringkas(*on_split("infer", folder / "run", tmp_path, *flags, size_flag))
        lines = read_lines(tmp_path / "lipkey_title-score.jsonl")
        assert [x["score"] for x in lines] == pytest.approx([*scores, None], abs=1e-3)
        assert [x["inputs"]["id"] for x in lines] == ["0", "1", "2", "3"]
    misspelt = on_split("infer", folder / "run", tmp_path, "--gin.INFER_MODE=scores")
    assert "Did you mean 'score'" in refusal(*misspelt)


def test_the_lowest_dev_loss_is_the_best_and_tensorboard_shows_each_task(scored):
    folder, said = scored
    lines = read_lines(folder / "run" / "dev_loss.jsonl")
    losses = {line["step"]: line["lipkey_sampled_all"] for line in lines}
    record = RunFolder(folder / "run").record
    assert record.scores == losses and list(losses) == [2, 4, 6]
    assert record.best_step == min(losses, key=losses.get) != max(losses, key=losses.get)
    assert "the lowest dev_loss" in said
    board = EventAccumulator(str(folder / "run" / "training_eval" / "lipkey_title")).Reload()
    shown = {event.step: event.value for event in board.Scalars("loss")}
    assert shown == pytest.approx({line["step"]: line["lipkey_title"] for line in lines})


def test_a_restart_logs_no_dev_loss_twice(scored, tmp_path):
    folder = shutil.copytree(scored[0], tmp_path / "copy")
    before = read_lines(folder / "run" / "dev_loss.jsonl")
    shutil.rmtree(folder / "run" / "checkpoint_6")
    ringkas("train", f"--gin_file={folder}/run/config.gin", f"--gin.MODEL_DIR={folder}/run")
    assert read_lines(folder / "run" / "dev_loss.jsonl") == before


def test_every_checkpoint_of_a_run_is_evaluated(scored, tmp_path):
    flags = "--gin.ALL_CHECKPOINTS=True", "--gin.MIXTURE_OR_TASK_NAME=lipkey_title"
    printed = ringkas(*on_split("eval", scored[0] / "run", tmp_path, *flags))
    lines = read_lines(tmp_path / "inference_eval" / "lipkey_title-metrics.jsonl")
    assert [line["step"] for line in lines] == [2, 4, 6]
    assert all(f"checkpoint_{step} " in printed for step in (2, 4, 6))


def test_each_targets_loss_is_logged_and_weighted(learned, tmp_path):
    weights = "--gin.LOSS_WEIGHTS={'title': 0.5, 'summary': 0}"
    said = train(tmp_path, learned[1], "lipkey_multitask_all", weights, "--gin.EVAL_PERIOD=2")
    for line in read_lines(tmp_path / "metrics.jsonl"):
        assert line["loss"] == pytest.approx(0.5 * line["loss/title"] + line["loss/keyphrases"])
    for line in read_lines(learned[0] / "metrics.jsonl"):
        assert line["loss"] == pytest.approx(sum(line[f"loss/{x}"] for x in _FIELDS), rel=1e-4)
    assert "highest title/rouge1" in said  # The summary is not learned, so it decides nothing.
    assert list(RunFolder(tmp_path).spec.fields) == ["title", "keyphrases"]


def test_a_single_task_logs_only_its_own_target_and_says_that_weights_do_nothing(learned, tmp_path):
    said = train(tmp_path, learned[1], "lipkey_title", "--gin.LOSS_WEIGHTS={'title': 0.5}")
    line = read_lines(tmp_path / "metrics.jsonl")[0]
    assert {k: v for k, v in line.items() if k.startswith("loss/")} == {
        "loss/title": pytest.approx(line["loss"])
    }
    assert "LOSS_WEIGHTS['title'] has no effect" in said


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("{'titel': 1}", "Did you mean 'title'"),
        ("{'title': -1}", "LOSS_WEIGHTS['title'] must be"),
        ("{'title': 0, 'summary': 0}", "0 for every target"),
    ],
)
def test_wrong_loss_weights_are_refused(learned, tmp_path, weights, message):
    task, flag = "lipkey_multitask_summary_title", f"--gin.LOSS_WEIGHTS={weights}"
    assert message in refusal(*training(tmp_path, learned[1], task, flag))


def test_an_export_is_evaluated_with_its_markers(learned, tmp_path):
    ringkas("export", learned[0], tmp_path / "export")
    data = Data("lipkey_keyphrases", str(learned[1]), {"inputs": 64, "targets": 24})
    scores = evaluate(tmp_path / "export", data, tmp_path, hardware=Hardware("float32"))
    assert scores["lipkey_keyphrases"]["keyphrases/f1@m"] == 100


def test_pretrained_weights_are_prompted_as_transformers_would_be(tmp_path):
    weights = made_models.tiny_mt5(tmp_path / "mt5")
    records = [*SHORT[:3], SHORT[3] | {"article": ""}]
    corpus = short_corpus(tmp_path / "corpus", records)
    flags = "--gin.PROMPTS={'title': 'Story: {article} Headline:'}", "--gin.Decoding.beam_size=1"
    flags += ("--gin.Decoding.no_repeat_ngram=0", "--gin.TASK_FEATURE_LENGTHS={'targets': 16}")
    command = untrained("infer", weights, corpus, "lipkey_title", tmp_path, *flags)
    ringkas(*command)
    ringkas(*command, "--gin.INFER_MODE=score")
    pairs = [(f"Story: {x['article']} Headline:", x["title"]) for x in SHORT[:3]]
    lines = read_lines(tmp_path / "lipkey_title-score.jsonl")[:3]
    assert [line["inputs"]["inputs_pretokenized"] for line in lines] == [x for x, _ in pairs]
    expected = [score for score, _ in their_scores(weights, pairs)]
    assert [line["score"] for line in lines] == pytest.approx(expected, abs=1e-3)
    written = [line["prediction"] for line in read_lines(tmp_path / "lipkey_title-predict.jsonl")]
    assert all(written[:3]) and written[3] == ""

    assert "no task of its own" in refusal(*command, "--gin.MIXTURE_OR_TASK_NAME=None")
    assert "Did you mean 'title'" in refusal(*command, "--gin.PROMPTS={'titel': 'Title:'}")
    assert "may take half" in refusal(*command, f"--gin.PROMPTS={{'title': '{'so ' * 300}'}}")


@pytest.mark.large
@pytest.mark.parametrize("family", ["mbart", "bert"])
def test_every_family_is_evaluated_untrained(family, tmp_path):
    weights = getattr(made_models, f"tiny_{family}")(tmp_path / family)
    given = weights, short_corpus(tmp_path / "corpus"), "lipkey_keyphrases", tmp_path
    flags = "--gin.TASK_FEATURE_LENGTHS={'inputs': 64, 'targets': 16}"
    prompts = "--gin.PROMPTS={'summary': 'S:', 'title': 'T:', 'keyphrases': 'K:'}"
    assert "keyphrases/f1@m" in ringkas(*untrained("eval", *given, flags, prompts))


@pytest.mark.large
def test_flan_t5s_dev_loss_and_scores_are_transformers(tmp_path):
    run, dev = tmp_path / "run", read_lines(SAMPLE / "dev.jsonl")
    flags = "--gin.TASK_FEATURE_LENGTHS={'inputs': 512, 'targets': 100}", "--gin.EVAL_PERIOD=2"
    english = short_corpus(tmp_path / "corpus", dev := [x for x in dev if x["language"] == "en"])
    train(run, english, "lipkey_summary", *flags, model=["--gin_file=models/flan_t5_small.gin"])
    ringkas("export", run, tmp_path / "export")
    pairs = [(f"[ARTICLE] {x['article']}", f"[SUMMARY] {x['summary']}") for x in dev]
    scores, counts = zip(*their_scores(tmp_path / "export", pairs, forced=1), strict=True)
    (line,) = read_lines(run / "dev_loss.jsonl")
    assert line["lipkey_summary"] == pytest.approx(-sum(scores) / sum(counts), abs=1e-3)

    pairs = [(f"Summarize this article: {x['article']}", x["summary"]) for x in dev]
    expected = [score for score, _ in their_scores(FLAN, pairs)]
    for size in (1, 16):
        flags = "--gin.INFER_MODE=score", f"--gin.Hardware.decode_batch_size={size}"
        ringkas(*untrained("infer", FLAN, english, "lipkey_summary", tmp_path, *flags))
        found = [line["score"] for line in read_lines(tmp_path / "lipkey_summary-score.jsonl")]
        print(max(abs(x - y) for x, y in zip(found, expected, strict=True)))
        assert found == pytest.approx(expected, abs=1e-3)
