"""The `Training` settings: steps, batch size, and how often to log, evaluate and save."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ringkas.errors import UserError, require_number, unknown_name
from ringkas.vocabulary.base import TARGET_MARKERS

LESS_MEMORY = (
    "Raise NUM_MICROBATCHES, set Hardware.rematerialise=True, shorten TASK_FEATURE_LENGTHS, use "
    "Optimizer.name=adafactor, or raise NUM_PARTITIONS."
)
_BEST_MODES = ("auto", "max", "min")


@dataclass(frozen=True)
class Training:
    steps: int | None = None  # Wins over `epochs`.
    epochs: float | None = None
    batch_size: int = 8  # Articles in a step, over all devices and microbatches.
    num_microbatches: int = 1
    dropout_rate: float = 0.1
    label_smoothing: float = 0.0
    seed: int = 0
    log_period: int = 10
    eval_period: int | None = 1000  # 0 or None: never evaluate.
    checkpoint_period: int = 1000
    keep_checkpoints: int = 2  # The newest ones. The best is kept as well.
    best_metric: str | None = None
    patience: int | None = None  # Stop after this many evaluations in a row with no gain.
    profile_step: int | None = None  # The profiler traces this step and the next two.
    best_mode: str = "auto"  # `max` or `min`. `auto` is `min` only for `dev_loss`.
    keyphrase_metric: str = "f1@m"  # What judges keyphrases, if `best_metric` is not set.
    loss_weights: Mapping[str, float] = field(default_factory=dict)  # Of a multi-task's targets.
    # Whether `steps` includes those of a T5X checkpoint, as in T5X. Needed only if it could.
    steps_include_pretraining: bool | None = None

    def __post_init__(self) -> None:
        if self.steps is not None:
            require_number("TRAIN_STEPS", self.steps, int, least=1, most=2**31 - 1)
        elif self.epochs is not None:
            require_number("TRAIN_EPOCHS", self.epochs, float, least=0.001, most=1_000_000)
        else:
            raise UserError("Set TRAIN_STEPS or TRAIN_EPOCHS, as in --gin.TRAIN_STEPS=1000.")
        require_number("BATCH_SIZE", self.batch_size, int, least=1)
        require_number("NUM_MICROBATCHES", self.num_microbatches, int, least=1)
        require_number("DROPOUT_RATE", self.dropout_rate, float, least=0, most=0.99)
        require_number("Training.label_smoothing", self.label_smoothing, float, least=0, most=0.99)
        require_number("RANDOM_SEED", self.seed, int, least=0, most=2**32 - 1)
        require_number("Training.log_period", self.log_period, int, least=1)
        require_number("EVAL_PERIOD", self.eval_period or 0, int, least=0)
        require_number("CHECKPOINT_PERIOD", self.checkpoint_period, int, least=1)
        require_number("Training.keep_checkpoints", self.keep_checkpoints, int, least=1)
        require_number("Training.patience", self.patience or 0, int, least=0)
        require_number("Training.profile_step", self.profile_step or 0, int, least=0)
        if self.best_mode not in _BEST_MODES:
            raise unknown_name("Training.best_mode", str(self.best_mode), _BEST_MODES)
        if not isinstance(self.loss_weights, Mapping):
            raise UserError(
                f"LOSS_WEIGHTS must be like {{'title': 0.5}}, not {self.loss_weights!r}."
            )
        for name, weight in self.loss_weights.items():
            if name not in TARGET_MARKERS:
                raise unknown_name("target in LOSS_WEIGHTS", str(name), TARGET_MARKERS)
            require_number(f"LOSS_WEIGHTS[{name!r}]", weight, float, least=0, most=1e6)
        if not isinstance(self.steps_include_pretraining, bool | None):
            raise UserError(
                "Training.steps_include_pretraining must be True or False, not "
                f"{self.steps_include_pretraining!r}."
            )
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

    def usual_metric(self, field: str) -> str:
        """Returns the score that judges a field if `best_metric` is not set."""
        return f"{field}/{self.keyphrase_metric if field == 'keyphrases' else 'rouge1'}"

    def total_steps(self, steps_per_epoch: int) -> int:
        return self.steps or max(1, round((self.epochs or 0) * steps_per_epoch))

    def check_divides(self, data_devices: int) -> None:
        parts = data_devices * self.num_microbatches
        if self.batch_size % parts:
            raise UserError(
                f"BATCH_SIZE is {self.batch_size}, which does not divide into NUM_MICROBATCHES = "
                f"{self.num_microbatches} on each of the {data_devices} devices along the mesh's "
                f"data axis. Make BATCH_SIZE a multiple of {parts}."
            )
