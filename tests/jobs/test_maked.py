"""The `maked_*` tasks."""

import shutil
import statistics

import pytest
import seqio

from ringkas import tasks
from ringkas.checkpoints.run_folder import RunFolder
from tests.commands import BY_HEART, on_split, predict, refusal, ringkas, train, training
from tests.made import SHORT, read_lines, short_corpus, write_lines

_BBC = "https://www.bbc"
# Made up. The links are spelt as the BBC's pages spell them: on either of its domains.
LINKED = [
    {"id": "j1", "language": "ja", "article": "雨で橋が閉鎖。", "keyphrases": ["洪水"]}
    | {"url": f"{_BBC}.com/japanese/1", "english_url": "http://www.bbc.co.uk/news/rain-1"},
    {"id": "j2", "language": "ja", "article": "合唱団が優勝。", "keyphrases": ["音楽"]}
    | {"url": f"{_BBC}.com/japanese/2", "english_url": f"{_BBC}.com/news/choir-2"},
    {"id": "j3", "language": "ja", "article": "船が着いた。", "keyphrases": ["海"]},
    SHORT[0] | {"url": f"{_BBC}.com/news/rain-1"},
    SHORT[2] | {"url": f"{_BBC}.co.uk/news/choir-2"},
]


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    """The learned corpus, with other titles and keyphrases in Indonesian. Test has one such."""
    other = {"title": "Other", "keyphrases": ["x"]}
    records = [each | other if each["language"] == "id" else each for each in SHORT]
    corpus = short_corpus(tmp_path_factory.mktemp("unseen"), records)
    return short_corpus(corpus, records[:3], ["test"])


def test_a_mixtures_score_is_the_mean_over_its_languages(learned, unseen, tmp_path):
    flags = f"--gin.DATA_DIR={unseen}", "--gin.MIXTURE_OR_TASK_NAME=maked_keyphrases"
    ringkas(*on_split("eval", learned[0], tmp_path, *flags))
    for task, score in (("maked_en", 100), ("maked_id", 0), ("maked", 50)):
        (line,) = read_lines(tmp_path / "inference_eval" / f"{task}_keyphrases-metrics.jsonl")
        assert line["keyphrases/f1@m"] == score


@pytest.mark.large
def test_the_official_sample_trains_and_reports_each_language_and_their_mean(shared, tmp_path):
    train(tmp_path, shared / "corpora" / "maked", "maked_keyphrases", "--gin.EVAL_PERIOD=2")
    folder = tmp_path / "inference_eval"
    (mean,) = read_lines(folder / "maked_keyphrases-metrics.jsonl")
    rows = [read_lines(path)[0] for path in folder.glob("maked_??_keyphrases-metrics.jsonl")]
    assert len(rows) > 5
    ceiling = statistics.fmean(row["keyphrases/ceiling"] for row in rows)
    assert mean["keyphrases/ceiling"] == pytest.approx(ceiling)
    assert ceiling > 0


def test_a_language_at_weight_0_is_reported_but_chooses_no_checkpoint(learned, unseen, tmp_path):
    mixture = "--gin.MIXTURES={'one': {'maked_en_title': 1, 'maked_id_title': 0}}"
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LEARNING_RATE=0", mixture
    run = tmp_path / "run"
    train(run, unseen, "one", *flags, "--gin.EVAL_PERIOD=2")
    (left_out,) = read_lines(run / "inference_eval" / "maked_id_title-metrics.jsonl")
    assert left_out["title/rouge1"] == 0
    assert RunFolder(run).record.scores == {2: 100}


def test_dev_articles_in_a_language_that_train_lacks_choose_no_checkpoint(
    learned, unseen, tmp_path
):
    corpus = shutil.copytree(unseen, tmp_path / "corpus")
    short_corpus(corpus, SHORT[::2], ["train"])
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LEARNING_RATE=0"
    train(tmp_path / "run", corpus, "lipkey_title", *flags, "--gin.EVAL_PERIOD=2")
    assert RunFolder(tmp_path / "run").record.scores == {2: 100}

    short_corpus(corpus, SHORT[1::2], ["dev"])
    flags = "--gin.EVAL_PERIOD=2", "--gin.Training.patience=1"
    said = refusal(*training(tmp_path / "other", corpus, "lipkey_title", *flags))
    assert "no article for a task and a language that are trained" in said


def test_a_held_out_language_is_not_trained_on_chooses_nothing_and_is_reported_apart(
    learned, unseen, tmp_path
):
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LEARNING_RATE=0"
    flags += ("--gin.HOLD_OUT_LANGUAGES=Indonesian", "--gin.EVAL_PERIOD=2")
    run, corpus = tmp_path / "run", unseen
    said = train(run, corpus, "maked_keyphrases", *flags)
    record = RunFolder(run).record
    assert list(record.schedule["rates"]) == ["maked_en_keyphrases"]
    assert record.scores == {2: 100} and "held out: keyphrases/f1@m 0.00" in said
    ringkas(*on_split("eval", run, tmp_path, "--gin.HOLD_OUT_LANGUAGES=None"))
    for name, score in (("maked_keyphrases", 100), ("maked_keyphrases_held_out", 0)):
        (line,) = read_lines(tmp_path / "inference_eval" / f"{name}-metrics.jsonl")
        assert line["keyphrases/f1@m"] == score
    assert "another HOLD_OUT_LANGUAGES" in refusal(
        *training(run, corpus, "maked_keyphrases", *flags[:2])
    )


@pytest.mark.parametrize(
    ("task", "languages", "message"),
    [
        ("lipkey_title", "id", "trains on every language"),
        ("maked_keyphrases", "['ja']", "has ja, for which maked_keyphrases has no task"),
        ("maked_keyphrases", "en,id", "nothing to train on"),
    ],
)
def test_a_hold_out_that_cannot_be_kept_is_refused(learned, tmp_path, task, languages, message):
    flag = f"--gin.HOLD_OUT_LANGUAGES={languages}"
    assert message in refusal(*training(tmp_path, learned[1], task, flag))


def test_languages_are_drawn_by_size_with_a_temperature(tmp_path):
    records = [SHORT[0] | {"id": f"e{i}"} for i in range(16)] + [SHORT[1]]
    tasks.register(short_corpus(tmp_path, records, ["train"]), "bytes")
    mixture = seqio.get_mixture_or_task("maked_keyphrases")
    rates = {task.name: mixture.get_rate(task) for task in mixture.tasks}
    assert rates == pytest.approx({"maked_en_keyphrases": 16**0.3, "maked_id_keyphrases": 1})


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("maked_ja_en_keyphrases", {"j1": "rain <sep> road", "j2": "music"}),
        ("maked_en_ja_keyphrases", {"0": "洪水", "2": "音楽"}),
    ],
)
def test_a_cross_lingual_target_is_the_counterparts_keywords(tmp_path, task, expected):
    tasks.register(short_corpus(tmp_path, LINKED, ["train"]), "bytes")
    dataset = seqio.get_mixture_or_task(task).get_dataset(None, "train", shuffle=False)
    found = {
        e["id"].decode(): e["targets_pretokenized"].decode() for e in dataset.as_numpy_iterator()
    }
    assert found == expected


def test_a_cross_lingual_run_answers_in_the_other_language(learned, tmp_path):
    corpus = short_corpus(tmp_path / "corpus", LINKED, ["train", "dev"])
    run = tmp_path / "run"
    start = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}"
    steps = "--gin.TRAIN_STEPS=60", "--gin.EVAL_PERIOD=60"
    train(run, corpus, "maked_ja_en_keyphrases", start, *BY_HEART, *steps)
    (scores,) = read_lines(run / "inference_eval" / "maked_ja_en_keyphrases-metrics.jsonl")
    assert scores["keyphrases/f1@m"] == 100
    written = predict(run, write_lines(tmp_path / "new.jsonl", LINKED[1:2]))
    assert written == [{"id": "j2", "language": "en", "keyphrases": ["music"]}]
