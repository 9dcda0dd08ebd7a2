"""Bad records, outputs that are inputs, hostile file names, full disks and orphaned workers."""

import io
import os
import select
import shutil
import signal
import sys
from pathlib import Path

import pytest

from ringkas.cli.main import main
from ringkas.corpus import read_articles
from ringkas.extract import pipeline
from tests.commands import attempt, finish, refusal, ringkas, start, training
from tests.faults import snapshot
from tests.made import SAMPLE, SHORT, short_corpus, write_lines

BAD = '{"article": "Cut sho'
# The command signals itself once a worker has answered.
_WITH_WORKERS = """
import os
from ringkas.extract import parallel, pipeline
parallel.cpu_count, parallel._SERIAL_SECONDS, parallel._BATCH_ARTICLES = lambda: 2, 0, 2
def signalling(*arguments):
    for result in parallel.map_articles(*arguments):
        os.kill(os.getpid(), {})
        yield result
pipeline.map_articles = signalling
"""
_WITH_CHILD = """
from ringkas.jobs.experiments.processes import run_command
run_command(["extract", sys.argv[1], "--method=lead"])
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return short_corpus(tmp_path)


def test_a_bad_last_record_of_a_file_is_found_before_any_work(here, monkeypatch):
    monkeypatch.setattr(pipeline, "_predict", None)
    Path("in.jsonl").write_text(Path("test.jsonl").read_text() * 30 + BAD)
    assert "line 121" in refusal("extract", "in.jsonl", "--method=lead")


def test_checking_a_file_repeats_no_notice(here):
    write_lines(here / "in.jsonl", [{"text": "Rain.", "body": "Sun.", "language": "en"}])
    assert attempt("extract", "in.jsonl", "--method=lead")[2].count("is not read") == 1


@pytest.mark.parametrize(
    ("command", "suffix"), [("extract", "jsonl.gz"), ("extract", "parquet"), ("predict", "csv")]
)
def test_a_stream_keeps_all_that_came_before_a_bad_record(
    here, monkeypatch, request, command, suffix
):
    job = ["extract", "--method=lead"]
    if command == "predict":
        job = ["predict", "--dtype=float32", request.getfixturevalue("learned")[0]]
    ringkas(*job, "test.jsonl", f"--output=out.{suffix}")
    (output := Path(f"out.{suffix}")).chmod(0o600)
    earlier, data = output.stat(), Path("test.jsonl").read_bytes() + BAD.encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    said, kept = refusal(*job, "-", f"--output={output}"), here / f"out.incomplete.{suffix}"
    assert "line 5" in said and "before that: 4" in said and str(kept) in said
    assert (output.stat().st_ino, kept.stat().st_mode) == (earlier.st_ino, earlier.st_mode)
    assert list(read_articles(kept, require_body=False)) == list(
        read_articles(output, require_body=False)
    )


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("out/results.json", "compare out/results.json --references test.jsonl --output out"),
        ("out/results.json", "compare dev.jsonl --references out/results.json --output out/."),
        ("out/tagger.json", "extract --method tagger --fit out/tagger.json --save out"),
        ("out/tagger.npz", "extract dev.jsonl --method tagger --model out --output out/tagger.npz"),
        ("out/run.json", "predict out/checkpoint_2 dev.jsonl --output out/run.json"),
        ("out/checkpoint_2/d/0", "predict out dev.jsonl --output out/checkpoint_2/d/0"),
        ("out/run.json", "predict run dev.jsonl --keyphrases-from out --output out/run.json"),
        ("out/spiece.model", "corpus stats dev.jsonl --model out --html out/spiece.model"),
    ],
)
def test_no_command_replaces_an_input(here, name, command):
    write_lines(here / name, SHORT)
    (here / "out" / "checkpoint_2").mkdir(exist_ok=True)
    assert "also an input" in refusal(*command.split())


def test_a_new_run_does_not_replace_the_gin_file_that_describes_it(here):
    Path("config.gin").write_text("TRAIN_STEPS = 1  # Mine.")
    said = refusal(*training(here, here, "lipkey_title", "--gin_file=config.gin"))
    assert "would replace" in said and Path("config.gin").read_text().endswith("Mine.")


def test_an_output_that_cannot_be_written_is_found_before_fitting(here):
    job = "extract", "test.jsonl", "--method=tagger", "--fit=absent.jsonl"
    assert "dev.jsonl is not a folder" in refusal(*job, "--output=dev.jsonl/out.jsonl")


def test_a_split_and_an_export_are_completed_but_never_changed(here, learned):
    shutil.copy(SAMPLE / "train.jsonl", "in.jsonl")
    for command, last in [
        (("corpus", "split", "in.jsonl", "--output", "split"), "train.jsonl"),
        (("export", learned[0], "model"), "tokenizer_config.json"),
    ]:
        ringkas(*command)
        whole, file = snapshot(here), here / command[-1] / last
        file.unlink()
        ringkas(*command)
        assert snapshot(here) == whole
        file.write_text("mine")
        assert "already" in refusal(*command) and file.read_text() == "mine"


@pytest.mark.parametrize("name", ["a\x1b[31m", "a\nringkas: fine", "a\r", "a\u202e", "a\x9b"])
def test_a_files_name_cannot_act_on_the_terminal(here, name):
    Path("in").mkdir()
    Path("in", f"{name}1.jsonl").touch()
    Path("in", f"{name}2.jsonl").write_text(BAD)
    notice, error = attempt("corpus", "convert", "in")[2].removesuffix("\n").split("\n")
    system = refusal("corpus", "build", "--urls", name).removesuffix("\n")
    for line in (notice, error, system):
        assert line.isprintable() and repr(name)[1:-1] in line


@pytest.mark.parametrize("command", [["export", "a", "b"], ["corpus", "build"]])
def test_an_unexpected_argument_is_escaped_too(capsys, command):
    with pytest.raises(SystemExit):
        main([*command, "--é\x1b[2J"])
    assert "--é\\x1b[2J" in capsys.readouterr().err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs /dev/full.")
def test_full_standard_output_gives_one_line(here):
    full = "import os; os.dup2(os.open('/dev/full', os.O_WRONLY), 1)"
    job = start("corpus", "convert", here / "test.jsonl", before=full)
    (line,) = finish(job, 2)[1].splitlines()
    assert "No space left" in line


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_no_worker_outlives_its_command(tmp_path, number, status):
    job = "extract", SAMPLE / "train.jsonl", "--method=lead", "--output", tmp_path / "out.jsonl"
    # The workers hold the command's standard error, which `finish` reads to its end.
    said = finish(start(*job, before=_WITH_WORKERS.format(int(number))), status)[1]
    if number == signal.SIGTERM:
        assert said == "" and not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="It polls a named pipe.")
def test_an_experiments_child_ends_when_the_experiment_is_killed(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    parent = start(path, code=_WITH_CHILD)
    with open(path, "wb", buffering=0) as pipe:  # Opens once the child is reading it.
        parent.kill()
        finish(parent, -signal.SIGKILL)
        waiting = select.poll()
        waiting.register(pipe, 0)  # Only the error of a pipe that has lost its reader.
        assert waiting.poll(120_000)
