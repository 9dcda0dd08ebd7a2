"""Where training reports: `metrics.jsonl`, `dev_loss.jsonl`, TensorBoard and a progress bar."""

import contextlib
import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import metadata as hparams
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer.record_writer import RecordWriter

from ringkas.checkpoints.run_folder import RunFolder, cannot_write
from ringkas.devices.hosts import is_primary_host
from ringkas.files import atomic_file, is_remote
from ringkas.log_files import LogFile, read_log, rewind_log
from ringkas.progress import progress
from ringkas.storage_errors import storage_explained

DEV_LOSS = "dev_loss"  # Its name as a metric.
# TensorBoard gets a file for the steps after each checkpoint, so that a restart can drop those
# that it will write again.
_EVENTS = "events.out.tfevents.{:010d}"
# In the run's own folder, so that TensorBoard pairs them with the metrics of every folder in it.
_HYPERPARAMETERS = "events.out.tfevents.hparams"
_UPLOAD_SECONDS = 60  # Each upload makes new objects, and the loop waits for it.


class _Entry(NamedTuple):
    step: int
    values: Mapping[str, float]
    wall_time: float

    def line(self) -> bytes:
        return json.dumps({"step": self.step, **self.values}).encode() + b"\n"

    def event(self) -> Event:
        values = [{"tag": name, "simple_value": x} for name, x in self.values.items()]
        return Event(wall_time=self.wall_time, step=self.step, summary={"value": values})


class TrainingLog:
    def __init__(self, run: RunFolder, first_step: int, total_steps: int, peak: float) -> None:
        """Drops what was logged after `first_step`. `peak` is all the devices' FLOP/s."""
        self._run, self._peak = run, peak
        path, self._board = run.path / "metrics.jsonl", run.path / "train"
        self._file = LogFile(path)
        self._unwritten: list[_Entry] = []
        self._written_at = -math.inf
        if is_primary_host():
            with _failure_explained(run):
                rewind_log(path, first_step)
                self._board.mkdir(exist_ok=True)
                for file in self._board.glob("events.out.tfevents.*"):
                    if file.name >= _EVENTS.format(first_step):
                        file.unlink()
        self._bar = progress(
            initial=first_step,
            total=total_steps,
            desc="train",
            unit="step",
            dynamic_ncols=True,
            disable=not is_primary_host(),
        )
        self.continue_from(first_step)

    def continue_from(self, checkpoint_step: int) -> None:
        """Starts a new TensorBoard file, and the rates anew, without the time spent saving."""
        self._events = self._board / _EVENTS.format(checkpoint_step)
        self._reset_rates()

    def record(self, step: int, metrics: Mapping[str, float], *, write: bool) -> None:
        """Shows a step's metrics, and logs them if `write`. Its counts become rates."""
        values = dict(metrics)
        self._tokens += values.pop("tokens")
        self._operations += values.pop("operations")
        seconds = time.perf_counter() - self._since
        rate = self._tokens / seconds
        share = self._operations / seconds / self._peak
        shown = f"loss {values['loss']:.3f}, {rate:,.0f} tokens/s, {share:.0%} utilised"
        self._bar.set_postfix_str(shown, refresh=False)
        self._bar.update()
        if write and is_primary_host():
            values |= {"tokens_per_second": round(rate, 1), "utilisation": float(f"{share:.3g}")}
            self._unwritten.append(_Entry(step, values, time.time()))
            if not is_remote(self._board) or time.monotonic() > self._written_at + _UPLOAD_SECONDS:
                self.flush()
            self._reset_rates()

    def flush(self) -> None:
        """Writes what is held back. Call it before a save, after which no step is run again."""
        entries, self._unwritten = self._unwritten, []
        if not entries:
            return
        with _failure_explained(self._run):
            self._file.append(b"".join(entry.line() for entry in entries))
            _add_events(self._events, entries)
        if is_remote(self._board):
            self._events = self._board / _EVENTS.format(entries[-1].step)
        self._written_at = time.monotonic()

    def close(self) -> None:
        self._bar.close()
        self.flush()

    def _reset_rates(self) -> None:
        self._tokens, self._operations, self._since = 0.0, 0.0, time.perf_counter()


class DevLossLog:
    """Each task's loss on dev: `dev_loss.jsonl`, and T5X's `training_eval/<task>/`."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._path = run, run.path / "dev_loss.jsonl"
        self._boards = run.path / "training_eval"

    def read(self, name: str) -> dict[int, float]:
        """Returns a task's or a mixture's losses by step."""
        return {line["step"]: line[name] for line in read_log(self._path) if name in line}

    def rewind(self, step: int) -> None:
        """Drops what was logged after `step`."""
        if is_primary_host():
            with _failure_explained(self._run):
                rewind_log(self._path, step)
                for file in self._boards.glob("*/events.out.tfevents.*"):
                    if file.name > _EVENTS.format(step):
                        file.unlink()

    def record(self, step: int, losses: Mapping[str, float]) -> None:
        if is_primary_host():
            with _failure_explained(self._run):
                entry = _Entry(step, losses, time.time())
                LogFile(self._path).append(entry.line())
                for name, loss in losses.items():
                    (self._boards / name).mkdir(parents=True, exist_ok=True)
                    events = self._boards / name / _EVENTS.format(step)
                    _add_events(events, [entry._replace(values={"loss": loss})])


def write_hyperparameters(run: RunFolder) -> None:
    """Writes the run's latest settings for TensorBoard, whose own writer imports TensorFlow."""
    if not is_primary_host():
        return
    data = HParamsPluginData(version=hparams.PLUGIN_DATA_VERSION)
    for name, value in (run.record.origin | run.record.settings_at(math.inf)).items():
        parameter = data.session_start_info.hparams[name]
        if isinstance(value, bool):
            parameter.bool_value = value
        elif isinstance(value, int | float):
            parameter.number_value = value
        else:
            parameter.string_value = value if isinstance(value, str) else json.dumps(value)
    plugin = {"plugin_name": hparams.PLUGIN_NAME, "content": data.SerializeToString()}
    entry = {"tag": hparams.SESSION_START_INFO_TAG, "metadata": {"plugin_data": plugin}}
    event = Event(summary={"value": [entry | {"tensor": {"dtype": "DT_FLOAT", "float_val": [0]}}]})
    with _failure_explained(run), atomic_file(run.path / _HYPERPARAMETERS) as file:
        RecordWriter(file).write(event.SerializeToString())


def logged_line(run: RunFolder, step: int) -> dict[str, float]:
    """Returns what `metrics.jsonl` has for a step. Only the host that writes it reads it."""
    lines = read_log(run.path / "metrics.jsonl") if step and is_primary_host() else ()
    return next((line for line in lines if line["step"] == step), {})


def _add_events(path: epath.Path, entries: Iterable[_Entry]) -> None:
    """Adds to a TensorBoard file. In a bucket it must be a new one."""
    with path.open("wb" if is_remote(path) else "ab") as file:
        for entry in entries:
            RecordWriter(file).write(entry.event().SerializeToString())


@contextlib.contextmanager
def _failure_explained(run: RunFolder) -> Iterator[None]:
    try:
        with storage_explained():
            yield
    except OSError as error:
        raise cannot_write(run, "the logs", error.strerror or str(error)) from error


def logged_dev_scores(run: RunFolder, metric: str) -> dict[int, float | None]:
    """Returns a metric's value at each step that training evaluated on dev.

    Only a step's first line counts: a stored run may have another split's scores after it.
    """
    if metric == DEV_LOSS:
        return dict(DevLossLog(run).read(run.spec.task))
    log = run.path / "inference_eval" / f"{run.spec.task}-metrics.jsonl"
    scores: dict[int, float | None] = {}
    for line in read_log(log):
        if line["step"] in run.record.scores:
            scores.setdefault(line["step"], line.get(metric))
    return scores
