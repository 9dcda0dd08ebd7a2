"""`Job`: all the settings of one training job, as a value."""

from dataclasses import dataclass, field
from typing import Any

from ringkas import settings
from ringkas.corpus import TARGET_FIELDS
from ringkas.devices.hardware import Hardware
from ringkas.errors import unknown_name
from ringkas.jobs.data import Data
from ringkas.jobs.model import Model
from ringkas.spec.decoding import Changes, Decoding, changed_decoding
from ringkas.spec.model import default_decoding
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training


@dataclass(frozen=True)
class Job:
    """Making one checks its settings. It opens no file and claims no device."""

    model: Model
    data: Data
    training: Training
    optimizer: Optimizer = field(default_factory=Optimizer)
    hardware: Hardware = field(default_factory=Hardware)
    decoding: Changes = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.decoding_by_field()
        self.model.check_prompts(self.data.fields)
        known = *TARGET_FIELDS, *self.data.fields
        for name in self.training.loss_weights.keys() - known:
            raise unknown_name("target in LOSS_WEIGHTS", str(name), known)

    def decoding_by_field(self) -> dict[str, Decoding]:
        return changed_decoding(default_decoding(self.data.own_fields()), self.decoding)

    def groups(self) -> tuple[Model, Data, Training, Optimizer, Hardware]:
        """Returns the settings that hold for every field."""
        return self.model, self.data, self.training, self.optimizer, self.hardware

    def stored(self, restart: settings.Restart, *, defaults: bool = False) -> dict[str, Any]:
        """Returns `settings.stored` of all its groups, and of each field's decoding."""
        values: dict[str, Any] = {}
        for group in self.groups():
            values |= settings.stored(group, restart, defaults=defaults)
        for target, decoding in self.decoding_by_field().items():
            for name, value in settings.stored(decoding, restart, defaults=defaults).items():
                values[f"{target}/{name}"] = value
        return values
