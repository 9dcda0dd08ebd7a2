import itertools
import json
from types import SimpleNamespace

import pytest
from etils import epath
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from ringkas.errors import UserError
from ringkas.log_files import LogFile, join_logs, read_log, rewind_log
from ringkas.storage_errors import storage_explained
from ringkas.train import logs
from tests.buckets import BACKENDS
from tests.made import read_lines


def test_a_restart_drops_later_steps_and_lines_that_a_crash_zeroed_or_cut(tmp_path):
    log = epath.Path(tmp_path, "metrics.jsonl")
    log.write_bytes(b'{"step": 1}\n\0\0\0\0\0": 2}\n{"step": 3}\n{"step": 4}\n{"step": 5, "lo')
    rewind_log(log, 3)
    assert log.read_text() == '{"step": 1}\n{"step": 3}\n'


def log_steps(folder, first, last):
    """Logs as a job does that saves every 10 steps, and is killed after step `last`."""
    run = SimpleNamespace(path=folder)
    folder.mkdir(exist_ok=True)
    log, dev = logs.TrainingLog(run, first, 1000, peak=1.0), logs.DevLossLog(run)
    dev.rewind(first)
    for step in range(first + 1, last + 1):
        log.record(step, {"loss": 1.0, "tokens": 0, "operations": 0}, write=True)
        if step % 10 == 0:
            log.flush()
            dev.record(step, {"task": 1.0})
            log.continue_from(step)


@pytest.mark.parametrize("seconds", [0, 60])
def test_a_bucket_keeps_each_line_once_across_restarts(bucket, tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(logs, "_UPLOAD_SECONDS", seconds)
    for first, last in (0, 25), (20, 47), (30, 50):
        log_steps(bucket / "run", first, last)
    steps, folder = list(range(1, 51)), tmp_path / "bucket" / "run"
    assert [line["step"] for line in read_log(bucket / "run/metrics.jsonl")] == steps
    join_logs(bucket / "run")
    assert [line["step"] for line in read_lines(folder / "metrics.jsonl")] == steps
    assert [line["step"] for line in read_lines(folder / "dev_loss.jsonl")] == steps[9::10]
    assert not list(folder.glob("*.parts"))
    boards = [EventFileLoader(str(file)).Load() for file in sorted(folder.glob("train/*"))]
    assert [event.step for event in itertools.chain(*boards)] == steps


def test_no_object_of_a_log_is_uploaded_twice(bucket, monkeypatch):
    uploaded, open_file = [], type(bucket).open

    def spy(path, mode="r", **options):
        uploaded.extend([path] if "r" not in mode else [])
        return open_file(path, mode, **options)

    monkeypatch.setattr(type(bucket), "open", spy)
    monkeypatch.setattr(logs, "_UPLOAD_SECONDS", 0)
    for first in (0, 20, 40):
        log_steps(bucket / "run", first, first + 20)
    assert len(set(uploaded)) == len(uploaded) == 2 * (60 + 6)
    assert max(path.stat().length for path in uploaded) < 200


def test_a_job_that_was_killed_while_joining_repeats_no_line(bucket):
    path, lines = bucket / "metrics.jsonl", [{"step": step} for step in range(1, 6)]
    encoded = [json.dumps(line).encode() + b"\n" for line in lines]
    for each in encoded[:4]:
        LogFile(path).append(each)
    path.write_bytes(b"".join(encoded[:4]))
    LogFile(path).append(encoded[4])
    assert list(read_log(path)) == lines
    rewind_log(path, 2)
    assert list(read_log(path)) == lines[:2]


def test_a_failed_upload_names_the_path_and_the_cause(bucket, monkeypatch):
    class Refusal(Exception):
        """Neither TensorFlow's errors nor gcsfs's are an `OSError`."""

    def refuse(path, mode):
        raise Refusal("403: no storage.objects.create access")

    for backend in BACKENDS.values():
        monkeypatch.setattr(backend, "open", refuse)
    with pytest.raises(UserError, match=r"gs://made-up/run/metrics.jsonl \(403: no storage"):
        log_steps(bucket / "run", 0, 1)


def test_a_local_failure_is_not_blamed_on_an_address_nearby(tmp_path):
    address = "https://made.up/page"
    with pytest.raises(FileNotFoundError), storage_explained():
        epath.Path(tmp_path, "no folder", "file").write_text(address)
