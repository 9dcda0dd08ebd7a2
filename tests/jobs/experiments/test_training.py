"""Experiments that train the tiny model."""

import shlex
import shutil
import signal
import time

import filelock
import pytest

from ringkas.errors import UserError
from ringkas.jobs.experiments import processes
from ringkas.train.step import Trainer
from tests.commands import attempt, finish, refusal, ringkas, start
from tests.experiments import definition, experiment, in_this_process, results
from tests.made import SAMPLE, SHORT, read_lines, short_corpus
from tests.runs import logged_steps

_GENERATOR = {"task": "lipkey_keyphrases"}
_ROWS = [_GENERATOR, {"task": "lipkey_summary_given_keyphrases", "keyphrases_from": _GENERATOR}]
# On an accelerator, devices that the experiment claimed would be lost to its runs.
_WITHOUT_DEVICES = """
from ringkas.cli.main import main
from jax._src.xla_bridge import backends_are_initialized
sys.exit(main() or backends_are_initialized())
"""


@pytest.fixture
def started(monkeypatch):
    """The commands that experiments start."""
    commands = []

    def run(arguments):
        commands.append(arguments)
        in_this_process(arguments)

    monkeypatch.setattr(processes, "run_command", run)
    return commands


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """An experiment that died in its second run, a step after a checkpoint, and saved nothing."""
    folder = tmp_path_factory.mktemp("killed")
    file, corpus = definition(folder / "mine.gin", _ROWS), short_corpus(folder / "corpus")

    def step(self, state, *more, original=Trainer.step):
        if int(state.step) == 3 and any(folder.glob("out/runs/*given*")):
            raise SystemExit
        return original(self, state, *more)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trainer, "step", step)
        patch.setattr(processes, "run_command", in_this_process)
        ringkas(*experiment(file, corpus, folder / "out", "--gin.CHECKPOINT_PERIOD=2"))
    return folder


@pytest.fixture
def moved(killed, tmp_path):
    """The arguments, the output and its two runs, with the corpus and all in another place."""
    folder = shutil.copytree(killed, tmp_path / "moved")
    arguments = experiment(folder / "mine.gin", folder / "corpus", folder / "out")
    return arguments, folder / "out", *sorted(folder.glob("out/runs/*"))


def test_a_killed_experiment_trains_only_the_steps_that_it_lacks(moved, started):
    arguments, output, finished, halfway = moved
    before = {file: file.stat().st_mtime_ns for file in finished.rglob("*")}
    printed = ringkas(*arguments, "--print-commands")
    status, _, errors = attempt(*arguments)
    assert status == 0 and "is at step 2 of 4" in errors
    assert [x for x in started if x[0] == "train"] == [shlex.split(printed)[1:]]
    assert {file: file.stat().st_mtime_ns for file in finished.rglob("*")} == before
    assert logged_steps(halfway) == [1, 2, 4]

    tags, summaries = (read_lines(output / x["predictions"]) for x in results(output)["rows"])
    given = [x | {"keyphrases": y["keyphrases"]} for x, y in zip(SHORT, tags, strict=True)]
    (inputs,) = (x for x in output.glob("inputs/*.jsonl") if read_lines(x) == given != SHORT)
    assert str(inputs) in started[-1][-1] and len(summaries) == len(SHORT)
    assert "Training loss" in (output / "report.html").read_text(encoding="utf-8")

    first, started[:] = results(output), []
    ringkas(*experiment(definition(output / "other.gin", _ROWS[:1]), *arguments[3:6:2]))
    assert started == [] and len(results(output)["rows"]) == 1
    assert results(output / "reports" / "mine") == first


def test_collect_predicts_with_the_runs_that_are_finished_and_trains_none(moved, started):
    arguments, output, finished, halfway = moved
    shutil.rmtree(finished / "predictions")
    with filelock.FileLock(halfway / ".lock"):
        assert "1 of 2 rows failed" in refusal(*arguments, "--collect")
    assert "Another job is still training" in results(output)["failed"][0]["error"]
    assert len(results(output)["rows"]) == 1 and [x[0] for x in started] == ["experiment"]


def test_a_run_from_an_edited_command_is_not_taken_for_the_experiment_s(moved, started):
    arguments, output, _, halfway = moved
    config = halfway / "config.gin"
    config.write_text(config.read_text().replace("BATCH_SIZE = 4", "BATCH_SIZE = 2"))
    refusal(*arguments)
    assert "another Training.batch_size" in results(output)["failed"][0]["error"]
    assert started == []


def test_a_process_s_error_becomes_the_row_s(capsys):
    with pytest.raises(UserError, match=r"^Unknown command 'trian'\. Did you mean 'train'\?$"):
        processes.run_command(["trian"])
    processes.run_command(["--help"])
    assert "usage: ringkas" in capsys.readouterr().err


@pytest.mark.large
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_with_real_processes_a_stopped_experiment_goes_on(tmp_path, number):
    file, corpus = definition(tmp_path / "mine.gin", _ROWS), short_corpus(tmp_path / "corpus")
    steps = "--gin.TRAIN_STEPS=100", "--gin.CHECKPOINT_PERIOD=20"
    process = start(*(arguments := experiment(file, corpus, tmp_path, *steps)))
    while process.poll() is None and not any(tmp_path.glob("runs/*given*/checkpoint_20")):
        time.sleep(0.05)
    process.send_signal(number)
    finish(process, 143 if number == signal.SIGTERM else -number)
    finished, halfway = sorted(tmp_path.glob("runs/*"))
    _, errors = finish(start(*arguments, code=_WITHOUT_DEVICES))
    assert f"Training in {finished}" not in errors and f"{halfway} is at step " in errors
    assert logged_steps(halfway)[-1] == 100 and len(results(tmp_path)["rows"]) == 2


@pytest.mark.large
def test_lipkey_s_three_tables_fill_one_folder(tmp_path, started):
    for number in (4, 5, 6):
        ringkas(*experiment(f"lipkey_table{number}", SAMPLE, tmp_path))
    assert [x[0] for x in started].count("train") == 10
    four, five, six = (results(tmp_path / f"reports/lipkey_table{x}")["rows"] for x in (4, 5, 6))
    assert (len(four), len(five), len(six)) == (9, 3, 8)
    assert four[2]["predictions"] == six[0]["predictions"]
    assert six[1]["run"] != six[2]["run"] == six[3]["run"] == four[6]["run"]
