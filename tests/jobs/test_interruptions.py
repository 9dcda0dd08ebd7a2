"""Jobs that are killed and stopped, with dropout, a mixture and accumulation."""

import os
import signal

import pytest
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.train.step import Trainer
from tests.commands import attempt, finish, refusal, ringkas, start, training
from tests.forks import fork
from tests.made import read_lines
from tests.runs import assert_same_state, logged_steps, signal_after_step

STEPS = 12
# The process dies as soon as a file of step 8 has appeared.
_DIES_WHILE_SAVING = """
import os, signal, threading, time, pathlib
def watch(run=pathlib.Path(next(a for a in sys.argv if "MODEL_DIR" in a).partition("=")[2])):
    while not any(run.glob("checkpoint_8.orbax-checkpoint-tmp*/*")):
        time.sleep(0.002)
    os.kill(os.getpid(), signal.SIGKILL)
threading.Thread(target=watch, daemon=True).start()
"""


def job(run, corpus):
    periods = "--gin.CHECKPOINT_PERIOD=4", "--gin.Training.log_period=1"
    steps = f"--gin.TRAIN_STEPS={STEPS}", "--gin.NUM_MICROBATCHES=2"
    return training(run, corpus, "lipkey_sampled_all", *periods, *steps)


@pytest.fixture(scope="module")
def undisturbed(learned, tmp_path_factory):
    run = tmp_path_factory.mktemp("undisturbed")
    ringkas(*job(run, learned[1]))
    return run


def stopped_by(number, step, command):
    """Runs a job in this process, which gets a signal after `step`."""
    original = Trainer.step

    def step_and_signal(*arguments, **options):
        state, metrics = original(*arguments, **options)
        if int(state.step) == step:
            signal.raise_signal(number)
        return state, metrics

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "step", step_and_signal)
        return attempt(*command)


def test_a_run_killed_and_stopped_again_and_again_ends_the_same(learned, undisturbed, tmp_path):
    command = job(tmp_path, learned[1])
    with pytest.raises(SystemExit) as ended:
        stopped_by(signal.SIGTERM, 2, command)
    assert ended.value.code == 128 + signal.SIGTERM
    assert RunFolder(tmp_path).steps() == [2]

    finish(fork(*command, before=signal_after_step("SIGKILL", 7, wait_for=4)), -signal.SIGKILL)
    assert RunFolder(tmp_path).steps() == [2, 4]
    assert logged_steps(tmp_path)[-1] == 5

    finish(fork(*command, before=_DIES_WHILE_SAVING), -signal.SIGKILL)
    assert RunFolder(tmp_path).steps() == [2, 4]
    assert list(tmp_path.glob("checkpoint_8.*"))

    status, _, said = stopped_by(signal.SIGINT, 9, command)
    assert status == 128 + signal.SIGINT
    assert "saved step 9" in said

    ringkas(*command)
    assert_same_state(tmp_path, undisturbed)
    assert not list(tmp_path.glob("checkpoint_*.*"))
    losses = [[x["loss"] for x in read_lines(r / "metrics.jsonl")] for r in (tmp_path, undisturbed)]
    assert losses[0] == losses[1]
    files = sorted((tmp_path / "train").iterdir())
    shown = [event.step for file in files for event in EventFileLoader(str(file)).Load()]
    assert shown == logged_steps(tmp_path) == list(range(1, STEPS + 1))


def test_a_second_job_in_the_folder_is_refused_and_the_first_goes_on(
    learned, undisturbed, tmp_path
):
    command = job(tmp_path, learned[1])
    # Not a fork, so that one job trains from a cold start.
    first = start(*command, before=signal_after_step("SIGSTOP", 5))
    try:
        os.waitpid(first.pid, os.WUNTRACED)
        assert "Another job is training" in refusal(*command)
    finally:
        first.send_signal(signal.SIGCONT)
    finish(first)
    assert_same_state(tmp_path, undisturbed)
