"""`tune-decoding`, and what reads the settings that it stores."""

import json
import shutil

import filelock
import pytest

from ringkas.checkpoints.tuned_decoding import TUNED_FILE, write_tuned_decoding
from ringkas.checkpoints.weights import open_weights
from ringkas.corpus import read_articles
from ringkas.decoding import engine
from ringkas.eval import Predictor, decoding_trials
from ringkas.jobs import gin_config, gin_jobs
from ringkas.jobs.experiments import processes
from ringkas.jobs.experiments.hashing import hash_source
from ringkas.models import T5Config
from tests.commands import BY_HEART, predict, refusal, ringkas, train
from tests.experiments import definition, experiment, in_this_process, results
from tests.made import SHORT, short_corpus

# The run knows the titles by heart, and this forces it to write on after them.
SPOILT = {"title": {"beam_size": 1, "length_penalty": 1.0, "min_length": 12, "copy_bonus": 0}}
MENDED = {"title": SPOILT["title"] | {"min_length": 0}}
DEV = [each | {"id": f"{copy}-{each['id']}"} for copy in range(4) for each in SHORT]


@pytest.fixture(autouse=True)
def _few_searches(monkeypatch):
    """Each search is compiled."""
    monkeypatch.setattr(decoding_trials, "_BEAM_SIZES", ())
    monkeypatch.setattr(decoding_trials, "_LENGTH_PENALTIES", ())
    monkeypatch.setattr(decoding_trials, "_LENGTH_QUANTILES", (0.25,))


@pytest.fixture
def run(learned, tmp_path):
    return shutil.copytree(learned[0], tmp_path / "run")


def best(run):
    return run / f"checkpoint_{open_weights(run).step}"


def stored(run):
    return json.loads((best(run) / TUNED_FILE).read_text())["decoding"]


def test_a_gain_is_stored_only_if_it_is_beyond_noise(run, learned, tmp_path):
    other = {"summary": {"beam_size": 2, "length_penalty": 1.0, "min_length": 0, "copy_bonus": 0}}
    write_tuned_decoding(best(run), SPOILT | other)
    command = "tune-decoding", run, "--fields=title", "--dtype=float32"
    printed = ringkas(*command)  # The run's own dev has four articles.
    assert "on 4 dev articles" in printed and "100.00" in printed
    assert "nothing was changed" in printed and stored(run) == SPOILT | other

    printed = ringkas(*command, "--data", short_corpus(tmp_path / "corpus", DEV, ["dev"]))
    assert "Stored the chosen settings" in printed and stored(run) == MENDED | other
    titles = [each["title"] for each in predict(run, learned[1] / "test.jsonl", "--fields=title")]
    assert titles == [each["title"] for each in SHORT]
    ringkas("export", run, tmp_path / "exported")
    assert json.loads((tmp_path / "exported/generation_summary.json").read_text())["num_beams"] == 2


def test_a_copy_bonus_is_tuned_only_for_a_model_that_has_not_learnt_copying(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(decoding_trials, "_LENGTH_QUANTILES", ())
    monkeypatch.setattr(decoding_trials, "_COPY_BONUSES", (0,))
    write_tuned_decoding(best(run), {"title": MENDED["title"] | {"copy_bonus": 100}})
    corpus = short_corpus(tmp_path / "corpus", DEV, ["dev"])
    command = "tune-decoding", run, "--fields=title", "--dtype=float32", "--data", corpus
    assert "nothing was changed" in ringkas(*command)
    monkeypatch.setattr(T5Config, "has_learnt_copying", False)
    ringkas(*command)
    assert stored(run) == MENDED


def test_variants_share_the_source_pass_and_are_what_predict_writes(learned, monkeypatch):
    passes, encode = [], engine.encode
    monkeypatch.setattr(engine, "encode", lambda *given: passes.append(1) or encode(*given))
    predictor = Predictor(learned[0], hardware={"dtype": "float32"})
    articles = list(read_articles(learned[1] / "dev.jsonl"))
    alone = [list(predictor.predict(articles, ["title"], decoding=x)) for x in (SPOILT, MENDED)]
    apart, passes[:] = len(passes), []
    spec = open_weights(learned[0]).spec
    settings = [spec.with_decoding(each).decoding["title"] for each in (SPOILT, MENDED)]
    together = predictor.variants(articles, "title", settings)
    titles = [[[x.title for x in column] for column in each] for each in (alone, together)]
    assert titles[0] == titles[1] and titles[0][0] != titles[0][1]
    assert len(passes) == apart / 2


def test_the_runs_own_config_does_not_undo_the_tuning_and_a_flag_does(run):
    with (run / "config.gin").open("a") as file:
        file.write("\nDecoding.beam_size = 4\ntitle/Decoding.min_length = 0\n")
    write_tuned_decoding(best(run), SPOILT)

    def evaluated_with(checkpoint, *bindings):
        files = [str(run / "config.gin"), "runs/eval.gin"]
        gin_jobs.parse_job("evaluate", files, [f"CHECKPOINT_PATH = '{checkpoint}'", *bindings], [])
        gin_config.drop_unset()
        how = open_weights(run).spec.with_decoding(gin_jobs._bound_decoding()).decoding["title"]
        return how.beam_size, how.min_length

    assert evaluated_with(run) == evaluated_with(best(run)) == (1, 12)
    assert evaluated_with(run, "Decoding.beam_size = 4") == (4, 12)
    assert evaluated_with("google/flan-t5-small") == (4, 0)


def test_a_resumed_run_keeps_the_tuning_with_its_checkpoint(run, learned):
    tuned, before = best(run), hash_source(str(run))
    write_tuned_decoding(tuned, SPOILT)
    assert hash_source(str(run)) == before  # An experiment that starts from it keeps its runs.
    more = *BY_HEART, "--gin.TRAIN_STEPS=201"
    assert "tune-decoding again" in train(run, learned[1], "lipkey_multitask_all", *more)
    assert open_weights(tuned).spec.decoding["title"].min_length == 12
    assert open_weights(run / "checkpoint_201").spec.decoding["title"].min_length == 0


def test_what_cannot_be_tuned_is_refused(run, tmp_path):
    with filelock.FileLock(run / ".lock"):
        assert "Another job is training" in refusal("tune-decoding", run)
    no_dev = short_corpus(tmp_path / "no-dev", splits=["train"])
    assert "which the corpus lacks" in refusal("tune-decoding", run, "--data", no_dev)
    french = short_corpus(tmp_path / "fr", [SHORT[0] | {"language": "fr"}], ["dev"])
    assert "nothing to tune" in refusal("tune-decoding", run, "--data", french)
    assert "Did you mean 'title'" in refusal("tune-decoding", run, "--fields=titel")
    assert not list(run.glob(f"*/{TUNED_FILE}"))
    (best(run) / TUNED_FILE).write_text("{")
    assert "is damaged" in refusal("tune-decoding", run)


def test_an_experiments_row_is_tuned_and_its_neighbour_is_not(learned, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "run_command", in_this_process)
    corpus = short_corpus(tmp_path / "corpus")
    short_corpus(corpus, DEV, ["dev"])
    spoilt = {"task": "lipkey_title", "decoding": SPOILT["title"]}
    rows = [spoilt | {"name": "tuned", "tune_decoding": True}, spoilt]
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LEARNING_RATE=0"
    ringkas(*experiment(definition(tmp_path / "mine.gin", rows), corpus, tmp_path / "out", *flags))
    tuned, plain = results(tmp_path / "out")["rows"]
    assert tuned["run"] == plain["run"]
    assert plain["scores"]["title/rouge1"] < tuned["scores"]["title/rouge1"] == 100
