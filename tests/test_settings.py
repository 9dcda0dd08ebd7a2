"""A setting's field says all about it, and the jobs' settings agree with the packaged gin files."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest
from gin import config_parser

from ringkas import settings
from ringkas.errors import UserError
from ringkas.jobs import Data, Hardware, Model, Optimizer, Training
from ringkas.jobs.gin_config import CONFIGS
from ringkas.settings import Meaning, Restart, setting
from ringkas.spec.decoding import Decoding

CLASSES = Model, Data, Training, Optimizer, Hardware, Decoding


@dataclass(frozen=True)
class Oven:
    heat: float = setting(180.0, name="HEAT", least=50, most=300)
    trays: int | None = setting(1, least=1, restart=Restart.REORDERS)
    fuel: str = setting("gas", choices=("gas", "wood"), restart=Restart.REFUSED, stored_as="kind")
    light: bool = setting(False, learns=False)
    minutes: Mapping[str, int] = setting({}, like={"bread": 40}, restart=Restart.FREE)
    dishes: list[str] | str = setting("", normalise=lambda x: x.split() if x == str(x) else x)

    def __post_init__(self):
        settings.check(self)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"heat": 301}, "HEAT must be a number from 50 to 300, not 301."),
        ({"heat": None}, "HEAT must be a number"),
        ({"heat": float("nan")}, "HEAT must be a number"),
        ({"trays": 1.0}, "Oven.trays must be a whole number of at least 1"),
        ({"trays": True}, "Oven.trays must be a whole number"),
        ({"fuel": "wod"}, "Unknown Oven.fuel 'wod'. Did you mean 'wood'?"),
        ({"fuel": ["gas"]}, "Unknown Oven.fuel"),
        ({"light": "no"}, "Oven.light must be True or False, not 'no'."),
        ({"minutes": 40}, "Oven.minutes must be like {'bread': 40}, not 40."),
    ],
)
def test_a_value_of_the_wrong_kind_or_out_of_range_is_refused_by_name(values, message):
    with pytest.raises(UserError, match=re.escape(message)):
        Oven(**values)


def test_what_is_learned_has_no_default_and_nothing_without_effect():
    assert settings.learned(Oven(heat=180, light=True)) == {}
    changed = Oven(heat=200, trays=None, minutes={"pie": 5})
    expected = {"Oven.heat": 200, "Oven.trays": None, "Oven.minutes": {"pie": 5}}
    assert settings.learned(changed) == expected


def test_a_run_stores_each_setting_in_one_form_under_its_name():
    oven = Oven(dishes="pie tart")
    assert settings.stored(oven, Restart.RECORDED) == {"HEAT": 180, "Oven.dishes": ["pie", "tart"]}
    assert settings.stored(oven, Restart.REORDERS) == {"Oven.trays": 1}
    assert settings.stored(oven, Restart.REFUSED) == {"kind": "gas"}


def test_a_setting_that_one_side_lacks_has_not_changed():
    assert settings.changes({"a": 1, "b": 1, "c": 1}, {"b": 1.0, "c": 2, "d": 2}) == {"c": (1, 2)}


def test_a_folder_may_be_given_as_a_path():
    assert settings.stored(Model(Path("runs/first")), Restart.REFUSED)["model"] == "runs/first"


class _Macros(config_parser.ParserDelegate):
    def configurable_reference(self, name, evaluate):
        return None

    def macro(self, name):
        return Meaning(name)


def test_every_gin_name_is_the_macro_that_the_packaged_files_bind_to_that_field():
    classes = {each.__name__ for each in CLASSES}
    bound = {
        (statement.selector, statement.arg_name, statement.value.name)
        for file in CONFIGS.rglob("*.gin")
        for statement in config_parser.ConfigParser(file.read_text(), _Macros())
        if isinstance(statement, config_parser.BindingStatement)
        if statement.selector in classes and isinstance(statement.value, Meaning)
    }
    named = {
        (each.__name__, field.name, field.metadata[Meaning].name)
        for each in CLASSES
        for field in dataclasses.fields(each)
        if field.metadata[Meaning].name
    }
    assert ("Training", "batch_size", "BATCH_SIZE") in named and named == bound
