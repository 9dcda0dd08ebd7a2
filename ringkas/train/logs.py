"""Where training reports: `metrics.jsonl`, `dev_loss.jsonl`, TensorBoard and a progress bar."""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from ringkas.checkpoints.run_folder import RunFolder, cannot_write
from ringkas.devices.hosts import is_primary_host
from ringkas.files import write_text
from ringkas.progress import progress

DEV_LOSS = "dev_loss"  # Its name as a metric.
# TensorBoard gets a file for the steps after each checkpoint, so that a restart can drop those
# that it will write again.
_EVENTS = "events.out.tfevents.{:010d}"


class TrainingLog:
    def __init__(self, run: RunFolder, first_step: int, total_steps: int, peak: float) -> None:
        """Drops what was logged after `first_step`. `peak` is all the devices' FLOP/s."""
        self._run, self._peak = run, peak
        self._path, self._board = run.path / "metrics.jsonl", run.path / "train"
        if is_primary_host():
            with _failure_explained(run):
                rewind_log(self._path, first_step)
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
            with _failure_explained(self._run):
                _append_line(self._path, step, values)
                _append_event(self._events, step, values)
            self._reset_rates()

    def close(self) -> None:
        self._bar.close()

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
                _append_line(self._path, step, losses)
                for name, loss in losses.items():
                    (self._boards / name).mkdir(parents=True, exist_ok=True)
                    _append_event(self._boards / name / _EVENTS.format(step), step, {"loss": loss})


def _append_line(path: epath.Path, step: int, values: Mapping[str, float]) -> None:
    with path.open("a") as file:
        file.write(json.dumps({"step": step, **values}) + "\n")


def _append_event(path: epath.Path, step: int, values: Mapping[str, float]) -> None:
    summary = {"value": [{"tag": name, "simple_value": x} for name, x in values.items()]}
    with path.open("ab") as file:
        event = Event(wall_time=time.time(), step=step, summary=summary)
        RecordWriter(file).write(event.SerializeToString())


@contextlib.contextmanager
def _failure_explained(run: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(run, "the logs", error.strerror or str(error)) from error


def read_log(path: epath.Path) -> Iterator[dict[str, Any]]:
    """Yields a log's records, without the lines that a crash has cut short or zeroed."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):
            yield json.loads(line)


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


def rewind_log(path: epath.Path, step: int) -> None:
    """Drops a log's lines after `step`, which a restarted job will write again."""
    if path.exists():
        kept = [line for line in read_log(path) if line["step"] <= step]
        write_text(path, "".join(json.dumps(line) + "\n" for line in kept))
