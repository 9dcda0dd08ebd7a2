"""What the log says of each field and task: their losses, and how much of a task has been drawn."""

from collections.abc import Mapping

import numpy as np

from ringkas.train.batches import Batches
from ringkas.train.loss import LossParts
from ringkas.train.sampling import TASK


class TaskLog:
    def __init__(self, batches: Batches, first_step: int, logged: Mapping[str, float]) -> None:
        """`logged` is the log's line for `first_step`. An earlier job may have drawn otherwise."""
        self._fields, self._sampler = batches.fields, batches.sampler
        tasks = self._sampler.tasks
        if any(key.startswith("examples/") for key in logged):
            self._drawn = np.array([logged.get(f"examples/{task.name}", 0) for task in tasks], int)
        else:
            self._drawn = self._sampler.drawn(first_step)
        self._losses, self._tokens = np.zeros(len(tasks)), np.zeros(len(tasks))
        self._by_field = np.zeros(0)

    def add(self, step: int, parts: LossParts) -> None:
        tasks = self._sampler.draws(step - 1)[:, TASK]
        np.add.at(self._drawn, tasks, 1)
        np.add.at(self._losses, tasks, parts.by_article)
        np.add.at(self._tokens, tasks, parts.article_tokens)
        self._by_field = np.asarray(parts.by_field)

    def line(self) -> dict[str, float]:
        """Returns the values to log. A task's loss covers all the steps since the last line."""
        by_field = zip(self._fields, self._by_field.tolist(), strict=False)  # Some are spare.
        values = {f"loss/{field}": loss for field, loss in by_field if loss != -1}
        for index, task in enumerate(self._sampler.tasks):
            if self._tokens[index]:
                values[f"task_loss/{task.name}"] = float(self._losses[index] / self._tokens[index])
            values[f"examples/{task.name}"] = drawn = int(self._drawn[index])
            values[f"epochs/{task.name}"] = round(drawn / len(task), 4)
        self._losses[:] = self._tokens[:] = 0
        return values
