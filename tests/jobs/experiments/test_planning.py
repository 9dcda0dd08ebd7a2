"""Which runs an experiment wants. Nothing here trains."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from ringkas.corpus import read_articles
from ringkas.extract import extract
from ringkas.jobs import experiment_commands
from tests.commands import refusal, ringkas
from tests.experiments import definition, experiment
from tests.made import SHORT, read_lines, short_corpus

MODEL = {"gin_files": ["models/tiny.gin"]}
SUMMARY = [{"task": "lipkey_summary"}]


@pytest.fixture
def corpus(tmp_path):
    return short_corpus(tmp_path / "corpus")


def macro(command, name):
    return Path(next(x for x in command if x.startswith(f"--gin.{name}=")).partition("=")[2])


def runs(name, corpus, *bindings):
    output, bindings = corpus.parent / "out", ["TRAIN_STEPS = 4", *bindings]
    commands = experiment_commands(str(name), corpus, output, bindings=bindings, **MODEL)
    return [macro(command, "MODEL_DIR").name for command in commands]


def test_lipkey_s_three_tables_need_ten_runs_between_them(corpus):
    four, five, six = (runs(f"lipkey_table{number}", corpus) for number in (4, 5, 6))
    assert (len(four), len(five), len(six)) == (7, 1, 7)
    assert len({*four, *five, *six}) == 10


def test_the_runs_in_a_folder_of_format_version_1_keep_their_names(tmp_path):
    """Under another name, every user's finished runs would be trained again."""
    file = definition(tmp_path / "mine.gin", SUMMARY)
    corpus = short_corpus(tmp_path / "corpus", [SHORT[0] | {"title": "Flood"}, *SHORT[1:]])
    stored = "lipkey_summary-40a8e5bff2d1"
    # A new run fits its target length, so it is not the one whose length is 100.
    assert runs(file, corpus) != [stored]
    shutil.rmtree(tmp_path / "out")
    (tmp_path / "out" / "runs" / stored).mkdir(parents=True)
    (tmp_path / "out" / "experiment.json").write_text('{"format_version": 1}')
    assert runs(file, corpus) == [stored]


@pytest.mark.parametrize(
    ("lines", "stored"),
    [
        (["DROPOUT_RATE = 0.0", "FREEZE = 'encoder'", "NUM_MICROBATCHES = 2"], "76a0c3ebd75e"),
        (
            [
                "Decoding.beam_size = 2",
                "title/Decoding.beam_size = 4",
                "Decoding.length_penalty = 1",
            ],
            "568b824a83ae",
        ),
        (["include 'models/mbart_large_50.gin'", "include 'runs/lipkey.gin'"], "7822d0d00237"),
        (
            [
                "Hardware.attention = 'plain'",
                "LABEL_SMOOTHING = 0.1",
                "LOSS_WEIGHTS = {'title': 2.0}",
            ],
            "15886ad8a773",
        ),
        (
            ["import stored_tasks", "Data.extra_tasks = [@add_stored]", "add_stored.rate = 2.0"],
            "155dfd3c721b",
        ),
    ],
)
def test_a_run_has_the_name_that_users_folders_have_for_it(tmp_path, lines, stored):
    code = "import gin\n@gin.configurable\ndef add_stored(corpus, vocabulary, rate=1): ...\n"
    (tmp_path / "stored_tasks.py").write_bytes(code.encode())
    file = definition(tmp_path / "mine.gin", SUMMARY, "include 'models/tiny.gin'", *lines)
    corpus = Path(__file__).parent / "experiment_v1" / "corpus"
    (command,) = experiment_commands(str(file), corpus, tmp_path, bindings=["TRAIN_STEPS = 4"])
    assert macro(command, "MODEL_DIR").name == f"lipkey_summary-{stored}"


def test_a_run_is_the_same_only_if_what_it_would_learn_is(corpus, tmp_path):
    file = definition(tmp_path / "mine.gin", SUMMARY)
    usual = runs(file, corpus)
    for alike in [
        "RANDOM_SEED = 0",
        "Training.label_smoothing = 0",
        "Optimizer.learning_rate = 0.0005",
        "NUM_MICROBATCHES = 2",
        "CHECKPOINT_PERIOD = 2",
        "SPLIT = dev",
        "MIXTURES = {'unused': {'lipkey_title': 1}}",
    ]:
        assert runs(file, corpus, alike) == usual, alike
    assert runs(file, shutil.copytree(corpus, tmp_path / "copy")) == usual
    changes = ["RANDOM_SEED = 1", "TRAIN_STEPS = 5", "T5Config.mlp_dim = 64", "DTYPE = bfloat16"]
    changes += ["summary/Decoding.no_repeat_ngram = 3", "Optimizer.warmup = 0", "LANGUAGE = id"]
    others = [runs(file, corpus, change) for change in changes]
    others.append(runs(file, short_corpus(corpus, SHORT[:3], ["train"])))
    assert len({name for (name,) in [usual, *others]}) == len(others) + 1


def test_rows_have_their_own_seeds_and_weights_and_share_what_is_equal(corpus, tmp_path):
    def mixed(weight):
        mixtures = {"mine": {"inner": 1}, "inner": {"lipkey_summary": weight, "lipkey_title": 1}}
        return {"name": str(weight), "task": "mine", "bindings": {"MIXTURES": mixtures}}

    seeded = {"name": "seed", "task": "lipkey_summary", "bindings": {"RANDOM_SEED": 1}}
    greedy = {"name": "greedy", "task": "lipkey_summary", "decoding": {"beam_size": 1}}
    file = definition(tmp_path / "mine.gin", [*SUMMARY, greedy, seeded, mixed(1), mixed(3)])
    assert len(runs(file, corpus)) == 4


def test_weights_on_disk_and_imported_code_go_by_their_content(corpus, tmp_path):
    (weights := tmp_path / "weights").mkdir()
    (weights / "model.safetensors").write_text("one")
    (code := tmp_path / "tasks_of_a_test.py").write_text("")
    file = definition(tmp_path / "mine.gin", SUMMARY, "import tasks_of_a_test")
    first = runs(file, corpus, f"INITIAL_CHECKPOINT_PATH = {weights}")
    moved = f"INITIAL_CHECKPOINT_PATH = {weights.rename(tmp_path / 'moved')}"
    assert runs(file, corpus, moved) == first
    (tmp_path / "moved" / "model.safetensors").write_text("two")
    second = runs(file, corpus, moved)
    code.write_text("RATE = 2")
    assert first != second != runs(file, corpus, moved)


def test_a_shell_reads_the_printed_command_as_it_was_meant(tmp_path):
    corpus = short_corpus(tmp_path / "it's $(touch ran); a `corpus`")
    file, output = definition(tmp_path / "mine.gin", SUMMARY), tmp_path / 'out "*"'
    printed = ringkas(*experiment(file, corpus, output, "--print-commands"))
    script = 'ringkas() { printf "%s\\0" "$@"; }\n' + printed
    read = subprocess.check_output(["sh", "-c", script], cwd=tmp_path, text=True).split("\0")[:-1]
    assert read == shlex.split(printed)[1:]
    assert macro(read, "DATA_DIR") == corpus and macro(read, "MODEL_DIR").is_relative_to(output)
    assert not (tmp_path / "ran").exists()


def test_retraining_is_on_rake_s_keyphrases_of_a_corpus_with_its_own_columns(tmp_path):
    records = [{**x, "article": "Decoy.", "isi": x["article"]} for x in SHORT]
    corpus = short_corpus(tmp_path / "corpus", records)
    arguments = experiment("lipkey_table6", corpus, tmp_path / "out", "--print-commands")
    printed = ringkas(*arguments, "--column", "article=isi", "--column", "url=")
    gold, rake = (shlex.split(line) for line in printed.splitlines()[:2])
    assert "isi" in (macro(gold, "MODEL_DIR") / "job.gin").read_text()
    assert "isi" not in (macro(rake, "MODEL_DIR") / "job.gin").read_text()
    articles = read_articles(corpus / "train.jsonl", columns={"article": "isi"})
    phrases = [list(x.keyphrases) for x in extract(articles, "rake", top=5, use_title=False)]
    expected = [x | {"keyphrases": found} for x, found in zip(SHORT, phrases, strict=True)]
    assert read_lines(macro(rake, "DATA_DIR") / "train.jsonl") == expected


@pytest.mark.parametrize(
    ("rows", "flag", "cause"),
    [
        ([], "", "has no rows"),
        (SUMMARY * 2, "", "Two rows are named 'lipkey_summary'"),
        ([{"name": "a"}], "", "either a 'task', a 'method' or"),
        ([{"task": "lipkey_title", "binding": {}}], "", "Did you mean 'bindings'?"),
        ([{"task": "lipkey_title", "bindings": ["a"]}], "", "bindings must be a dictionary"),
        ([{"method": "lead", "top": 0}], "", "A row's top must be a whole number of at least 1"),
        (SUMMARY, "--gin.DTYPE=float16", "overflow its range"),
        ([{"method": "lead", "baseline": "led"}], "", "Did you mean 'lead'?"),
        (SUMMARY, "--gin.TRAIN_STEP=1", "Did you mean 'TRAIN_STEPS'?"),
        (SUMMARY, "--gin.TRAIN_STEPS=0", "TRAIN_STEPS must be"),
        (SUMMARY, "--gin.SPLIT=tset", "Did you mean 'test'?"),
        (SUMMARY, "--gin.Experiment.scores=['summary/rogue1']", "Did you mean 'summary/rouge1'?"),
        (SUMMARY, "--gin.Experiment.paper={'source': 'a'}", "Experiment.paper must be like"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(corpus, tmp_path, rows, flag, cause):
    file = definition(tmp_path / "mine.gin", rows)
    assert cause in refusal(*experiment(file, corpus, tmp_path / "out", *filter(None, [flag])))
    assert not (tmp_path / "out").exists()


def test_a_wrong_name_a_missing_model_and_a_newer_folder_are_refused(corpus, tmp_path):
    assert "Did you mean 'lipkey_table4'?" in refusal(*experiment("lipkey_tab4", corpus, tmp_path))
    bare = ["experiment", "lipkey_table4", "--data", corpus, "--output", tmp_path]
    assert "No model is set" in refusal(*bare)
    (tmp_path / "experiment.json").write_text('{"format_version": 2}')
    assert "Upgrade ringkas" in refusal(*bare)
