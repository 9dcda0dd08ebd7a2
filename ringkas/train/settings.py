"""The `Training` settings: steps, batch size, and how often to log, evaluate and save."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ringkas.errors import UserError, require_number
from ringkas.settings import Restart, check, setting


@dataclass(frozen=True)
class Training:
    steps: int | None = setting(None, name="TRAIN_STEPS", least=1, most=2**31 - 1)
    # `steps` wins over it. A run records the steps that it comes to.
    epochs: float | None = setting(
        None, name="TRAIN_EPOCHS", least=0.001, most=1_000_000, restart=Restart.FREE
    )
    # Articles in a step, over all devices and microbatches.
    batch_size: int = setting(8, name="BATCH_SIZE", least=1, restart=Restart.REORDERS)
    # None: the fewest that fit in memory.
    num_microbatches: int | None = setting(None, name="NUM_MICROBATCHES", least=1, learns=False)
    dropout_rate: float = setting(0.1, name="DROPOUT_RATE", least=0, most=0.99)
    label_smoothing: float = setting(0.0, least=0, most=0.99)
    seed: int = setting(0, name="RANDOM_SEED", least=0, most=2**32 - 1, restart=Restart.REORDERS)
    log_period: int = setting(10, least=1, learns=False)
    # 0 or None: never evaluate.
    eval_period: int | None = setting(1000, name="EVAL_PERIOD", least=0, restart=Restart.FREE)
    checkpoint_period: int = setting(1000, name="CHECKPOINT_PERIOD", least=1, learns=False)
    keep_checkpoints: int = setting(2, least=1, learns=False)  # The newest, and also the best.
    best_metric: str | None = setting(None)
    # Stop after this many evaluations in a row with no gain.
    patience: int | None = setting(None, least=0, restart=Restart.FREE)
    # The profiler traces this step and the next two.
    profile_step: int | None = setting(None, least=0, learns=False)
    best_mode: str = setting("auto", choices=("auto", "max", "min"))  # `auto`: `min` for a loss.
    keyphrase_metric: str = setting("f1@m")  # What judges a list, if `best_metric` is not set.
    # Of a multi-task's targets.
    loss_weights: Mapping[str, float] = setting({}, name="LOSS_WEIGHTS", like={"title": 0.5})
    # Whether `steps` includes those of a T5X checkpoint, as in T5X. Needed only if it could.
    steps_include_pretraining: bool | None = setting(None, restart=Restart.FREE)

    def __post_init__(self) -> None:
        check(self)
        if self.steps is None and self.epochs is None:
            raise UserError("Set TRAIN_STEPS or TRAIN_EPOCHS, as in --gin.TRAIN_STEPS=1000.")
        for name, weight in self.loss_weights.items():
            require_number(f"LOSS_WEIGHTS[{name!r}]", weight, float, least=0, most=1e6)
        if self.patience and not self.eval_period:
            raise UserError("Training.patience counts evaluations. Set EVAL_PERIOD as well.")

    def after_pretraining(self, pretrained: int, planned_before: int | None) -> "Training":
        """Returns the settings with `steps` counted from 0, or refuses a count that is ambiguous.

        `pretrained` is a T5X checkpoint's step. `planned_before` is the length of the run that
        this job resumes, which has settled the question.
        """
        if not self.steps or not pretrained or self.steps_include_pretraining is False:
            return self
        further = self.steps - pretrained
        if self.steps_include_pretraining:
            if further < 1:
                raise UserError(
                    f"TRAIN_STEPS is {self.steps:,}, and the T5X checkpoint is already at step "
                    f"{pretrained:,}. Raise it, or unset Training.steps_include_pretraining."
                )
            return replace(self, steps=further, steps_include_pretraining=False)
        if further < 0 or self.steps == planned_before:
            return self
        raise UserError(
            f"TRAIN_STEPS={self.steps} from a T5X checkpoint at step {pretrained} can mean "
            f"{further} more steps, as in T5X, or {self.steps} more. For {further}, add "
            f"--gin.Training.steps_include_pretraining=True. For {self.steps}, set that to False."
        )

    def usual_metric(self, field: str, is_list: bool) -> str:
        """Returns the score that judges a field if `best_metric` is not set."""
        return f"{field}/{self.keyphrase_metric if is_list else 'rouge1'}"

    def total_steps(self, steps_per_epoch: int) -> int:
        return self.steps or max(1, round((self.epochs or 0) * steps_per_epoch))

    def check_divides(self, data_devices: int) -> None:
        parts = data_devices * (self.num_microbatches or 1)
        if self.batch_size % parts:
            into = f"into NUM_MICROBATCHES = {self.num_microbatches} on each of"
            raise UserError(
                f"BATCH_SIZE is {self.batch_size}, which does not divide "
                f"{into if self.num_microbatches else 'among'} the {data_devices} devices along "
                f"the mesh's data axis. Make BATCH_SIZE a multiple of {parts}."
            )
