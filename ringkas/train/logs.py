"""Where training reports: `metrics.jsonl`, TensorBoard and a progress bar."""

import json
import sys
import time
from collections.abc import Mapping

from tensorboard.summary import Writer
from tqdm import tqdm

from ringkas.checkpoints.run_folder import RunFolder, rewind_log


class TrainingLog:
    def __init__(self, run: RunFolder, first_step: int, total_steps: int) -> None:
        self._path = run.path / "metrics.jsonl"
        rewind_log(self._path, first_step)
        self._board = Writer(str(run.path / "train"))
        self._bar = tqdm(
            initial=first_step,
            total=total_steps,
            desc="train",
            unit="step",
            dynamic_ncols=True,
            mininterval=0.5 if sys.stderr.isatty() else 30,
        )
        self.restart_clock()

    def restart_clock(self) -> None:
        """Keeps evaluation and saving out of the rate."""
        self._tokens, self._since = 0, time.perf_counter()

    def record(self, step: int, metrics: Mapping[str, float], tokens: int, *, write: bool) -> None:
        """`tokens` counts the step's source and target tokens, without padding."""
        self._tokens += tokens
        rate = self._tokens / (time.perf_counter() - self._since)
        self._bar.set_postfix_str(f"loss {metrics['loss']:.3f}, {rate:,.0f} tokens/s", False)
        self._bar.update()
        if write:
            values = {**metrics, "tokens_per_second": round(rate, 1)}
            with self._path.open("a") as file:
                file.write(json.dumps({"step": step, **values}) + "\n")
            for name, value in values.items():
                self._board.add_scalar(name, value, step)
            self._board.flush()
            self.restart_clock()

    def close(self) -> None:
        self._bar.close()
        self._board.close()
