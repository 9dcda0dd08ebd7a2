"""Several corpora by name, and mixtures whose weights follow a schedule."""

import shutil

import numpy as np
import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.errors import UserError
from ringkas.jobs import Data, Training
from ringkas.jobs.prepared_tasks import prepare_tasks
from ringkas.mixture_weights import weight_at
from ringkas.tasks.seqio_task import ArticleTask
from ringkas.vocabulary.base import ByteVocabulary
from tests.commands import finish, on_split, refusal, ringkas, train, training
from tests.jobs.test_devices import assert_same_losses, start_pair
from tests.made import SHORT, read_lines, sample_articles, short_corpus
from tests.runs import assert_same_state

BYTES = ByteVocabulary()
SCHEDULE = {"moving": {"en:lipkey_title": {2: 1, 5: 0}, "id:lipkey_title": {2: 0, 5: 1}}}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """The learned articles by language. The Indonesian ones get titles from another column."""
    folder = tmp_path_factory.mktemp("corpora")
    other = [each | {"judul": "Other"} for each in SHORT[1::2]]
    return {
        "en": str(short_corpus(folder / "en", SHORT[::2])),
        "id": {"dir": str(short_corpus(folder / "id", other)), "columns": {"title": "judul"}},
    }


def job(run, corpora, task, *more):
    return training(run, None, task, f"--gin.CORPORA={corpora}", *more)


def prepared(task, corpora, **more):
    data = Data(task, corpora=corpora, lengths={"inputs": 48, "targets": 24}, **more)
    return prepare_tasks(data, BYTES, Training(1, eval_period=0), will_evaluate=False)


def numbered(folder, count, **fields):
    records = [{"article": f"{folder.name} {i}", "language": "en", **fields} for i in range(count)]
    return str(short_corpus(folder, records, ["train"]))


def test_evaluation_reports_each_corpus_and_their_mean(learned, corpora, tmp_path):
    flags = "--gin.DATA_DIR=None", f"--gin.CORPORA={corpora}"
    shown = ringkas(*on_split("eval", learned[0], tmp_path, *flags))
    folder = tmp_path / "inference_eval"
    (means,) = read_lines(folder / "lipkey_multitask_all-metrics.jsonl")
    assert [means[f"{each}title/rouge1"] for each in ("en:", "id:", "")] == [100, 0, 50]
    assert read_lines(folder / "id:lipkey_summary-metrics.jsonl")[0]["summary/rouge1"] == 100
    lines = [line.split() for line in shown.splitlines()]
    assert ["title/rouge1", "50.00", "100.00", "0.00"] in [line[:4] for line in lines]


def test_evaluation_shows_the_fitted_lead_and_the_lengths(learned, tmp_path):
    # Train's titles are their bodies' first two words, and test's the first three.
    for split, count in (("train", 2), ("test", 3)):
        records = [x | {"title": " ".join(x["article"].split()[:count])} for x in SHORT]
        short_corpus(tmp_path / "corpus", records, [split])
    flags = f"--gin.DATA_DIR={tmp_path / 'corpus'}", "--gin.MIXTURE_OR_TASK_NAME=lipkey_title"
    shown = ringkas(*on_split("eval", learned[0], tmp_path, *flags))
    heading, rouge1, *lines = (line.split() for line in shown.splitlines())
    assert heading == ["lipkey_title", "fitted", "Lead"]
    assert rouge1 == ["title/rouge1", "25.00", "80.00"]  # 2 * 2 / (2 + 3)
    assert ["title", "1.00", "3.00"] in lines


def test_evaluation_takes_the_best_of_several_references(learned, tmp_path):
    records = [each | {"title": "Other", "title_references": [each["title"]]} for each in SHORT]
    del records[0]["title_references"]
    flags = [f"--gin.DATA_DIR={short_corpus(tmp_path / 'corpus', records, ['test'])}"]
    ringkas(
        *on_split("eval", learned[0], tmp_path, *flags, "--gin.MIXTURE_OR_TASK_NAME=lipkey_title")
    )
    (scores,) = read_lines(tmp_path / "inference_eval" / "lipkey_title-metrics.jsonl")
    assert scores["title/rouge1"] == 75


def test_one_corpus_may_pick_the_checkpoint_and_a_held_out_one_never_does(
    learned, corpora, tmp_path
):
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LEARNING_RATE=0"
    flags += "--gin.EVAL_PERIOD=2", f"--gin.CORPORA={corpora}"
    train(
        tmp_path / "a", None, "lipkey_title", *flags, "--gin.Training.best_metric=id:title/rouge1"
    )
    assert RunFolder(tmp_path / "a").record.scores == {2: 0}
    said = train(tmp_path / "b", None, "lipkey_title", *flags, "--gin.HOLD_OUT_CORPORA=id")
    record = RunFolder(tmp_path / "b").record
    assert list(record.schedule["rates"]) == ["en:lipkey_title"]
    assert record.scores == {2: 100} and "held out: title/rouge1 0.00" in said


def test_a_bare_name_mixes_the_corpora_that_have_its_fields_with_a_temperature(tmp_path):
    corpora = {
        "large": numbered(tmp_path / "large", 16, title="a"),
        "small": numbered(tmp_path / "small", 1, title="a", summary="b"),
        "bare": numbered(tmp_path / "bare", 3),
    }
    rates = prepared("lipkey_title", corpora, temperature=2).facts.rates
    assert rates == {"large:lipkey_title": 4, "small:lipkey_title": 1}

    # A corpus that is held out takes nothing from the weight of the name.
    mixtures = {"mine": {"lipkey_title": 3, "lipkey_summary": 1}}
    rates = prepared("mine", corpora, mixtures=mixtures, hold_out_corpora=["large"]).facts.rates
    assert rates == {"small:lipkey_title": 3, "small:lipkey_summary": 1}


def test_a_schedule_within_a_schedule_is_a_share_of_a_share(corpora):
    mixtures = {
        "inner": {"en:lipkey_title": {0: 1, 160: 0}, "id:lipkey_title": {0: 0, 160: 1}},
        "outer": {"inner": {0: 0, 160: 2}, "en:lipkey_summary": 1},
    }
    rates = prepared("outer", corpora, mixtures=mixtures).facts.rates
    done = np.arange(161) / 160
    found = weight_at(rates["en:lipkey_title"], np.arange(161))
    assert found == pytest.approx(2 * done * (1 - done), abs=0.005)


@pytest.mark.parametrize("task", ["lipkey_title", "ringkas_span_corruption"])
def test_a_new_corpus_takes_its_duplicates_out_of_training_and_alone_is_tokenised(
    tmp_path, monkeypatch, caplog, task
):
    bodies = [each.article for each in sample_articles("train")[:5]]
    records = [
        {"article": x, "title": f"{task[0]}{i}", "language": "en"} for i, x in enumerate(bodies)
    ]
    old = short_corpus(tmp_path / "old", records[:4], ["train"])
    short_corpus(old, records[3:4], ["test"])  # A corpus's own split is its owner's business.
    new = short_corpus(tmp_path / "new", records[4:], ["train"])
    short_corpus(new, [records[0] | {"article": bodies[0].upper()}], ["dev"])
    short_corpus(new, [records[2] | {"article": f"{bodies[2]} More follows."}], ["test"])
    assert list(map(len, prepared(task, {"old": old}).examples)) == [4]

    tokenised = []
    encode = ArticleTask._encode
    monkeypatch.setattr(
        ArticleTask, "_encode", lambda self, *x: tokenised.append(self.name) or encode(self, *x)
    )
    examples = prepared(task, {"old": old, "new": new}).examples
    assert list(map(len, examples)) == [2, 1]
    assert "old: training articles left out" in caplog.text and "near-duplicate: 2." in caplog.text
    assert set(tokenised) <= {"new:lipkey_title"}
    if task == "lipkey_title":
        assert BYTES.decode(examples[0].targets) == "[TITLE] l1 [TITLE] l3" and tokenised


def scheduled(run, corpora, *more):
    flags = "--gin.TRAIN_STEPS=6", "--gin.CHECKPOINT_PERIOD=3", "--gin.Training.log_period=1"
    return job(run, corpora, "moving", f"--gin.MIXTURES={SCHEDULE}", *flags, *more)


def stopped_at_3(run):
    copy = shutil.copytree(run, run.with_name(f"{run.name}_resumed"))
    shutil.rmtree(copy / "checkpoint_6")
    return copy


def test_a_run_on_a_schedule_resumes_to_the_same_bits_from_any_folder(
    corpora, tmp_path, monkeypatch
):
    monkeypatch.chdir(corpora["en"])
    ringkas(
        *scheduled(
            tmp_path / "run",
            corpora,
            "--gin.EN_DIR=.",
            f"--gin.CORPORA={{'en': %EN_DIR, 'id': {corpora['id']}}}",
        )
    )
    monkeypatch.chdir(tmp_path)
    resumed = stopped_at_3(tmp_path / "run")
    ringkas("train", f"--gin_file={resumed}/config.gin", f"--gin.MODEL_DIR={resumed}")
    assert_same_state(tmp_path / "run", resumed)
    assert len(RunFolder(resumed).record.history) == 1

    lines = read_lines(resumed / "metrics.jsonl")
    counts = [[line[f"examples/{task}"] for line in lines] for task in SCHEDULE["moving"]]
    assert counts == [[4, 8, 11, 12, 12, 12], [0, 0, 1, 4, 8, 12]]
    assert lines[-1]["epochs/id:lipkey_title"] == 6
    for line, task, idle in ((lines[0], "en", "id"), (lines[-1], "id", "en")):
        assert line[f"task_loss/{task}:lipkey_title"] == pytest.approx(line["loss"])
        assert f"task_loss/{idle}:lipkey_title" not in line


@pytest.mark.large
def test_so_it_does_on_two_hosts(corpora, tmp_path):
    def on_two_hosts(run):
        for process in start_pair(scheduled(run, corpora)):
            finish(process)
        return run

    whole = on_two_hosts(tmp_path / "pair")
    assert_same_state(whole, on_two_hosts(stopped_at_3(whole)))
    ringkas(*scheduled(tmp_path / "alone", corpora))
    assert_same_losses(tmp_path / "alone", whole)


@pytest.mark.parametrize(
    ("task", "flag", "message"),
    [
        ("em:lipkey_title", "TRAIN_STEPS=1", "Did you mean 'en:lipkey_title'"),
        ("id:lipkey_title", "HOLD_OUT_CORPORA=id", "nothing to train on"),
        ("moving", "HOLD_OUT_CORPORA=id", "At step 5 every task of moving"),
    ],
)
def test_a_job_with_nothing_to_draw_is_refused(corpora, tmp_path, task, flag, message):
    flags = f"--gin.MIXTURES={SCHEDULE}", f"--gin.{flag}"
    assert message in refusal(*job(tmp_path, corpora, task, *flags))
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"corpora": {"pt": "a"}, "data_dir": "b"}, "both set"),
        ({"corpora": {"pt-br": "a"}}, "cannot be named"),
        ({"corpora": {"pt": {"dir": "a", "langauge": "pt"}}}, "Did you mean 'language'"),
        ({"corpora": {"pt": {"language": "pt"}}}, "has no folder"),
        ({"corpora": {"news": "a"}, "hold_out_corpora": "new"}, "Did you mean 'news'"),
        ({"mixtures": {"m": {"a": {0: 1, 10: 0}, "b": {10: 0, 20: 1}}}}, "At step 10 every"),
        ({"mixtures": {"m": {"a": {0.5: 1}}}}, "whole number"),
        ({"mixtures": {"m": {"a": {5: -1}}}}, "at step 5 must be"),
    ],
)
def test_a_mistake_in_the_settings_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        Data(**settings)
