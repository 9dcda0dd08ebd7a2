"""Brings what an earlier release stored to today's format, so that no other code meets an old one.

Each function takes a stored JSON record of any known version, and changes it in place. A key that
an old record merely lacks needs nothing here, if today's default is what held then.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

Record = dict[str, Any]

_OLD_NO_REPEAT_NGRAM = 3  # The default in run formats 1 and 2, and in export format 1.
_OLD_TARGET_LENGTH = 100  # The default of the `older_runs` in experiment folders.
_BOUND_BAN = re.compile(r"^(?:(\w+)/)?[\w.]*Decoding\.no_repeat_ngram =", re.MULTILINE)


def upgrade_run(run: Record, config: epath.Path) -> None:
    """Migrates `run.json`. Only `config`, its `config.gin`, tells a user's ban from the default.

    An older run may have been saved again as format 3, with the gaps in its history.
    """
    run["history"] = run.get("history") or [_first_settings(run)]
    run["history"][0].setdefault("batches", "grouped by length")
    if run["format_version"] >= 3:
        return
    scopes = _BOUND_BAN.findall(config.read_text() if config.exists() else "")
    for field, how in run["decoding"].items():
        if "" in scopes or field in scopes:
            continue
        _drop_old_ban(how, "no_repeat_ngram")
        for entry in run["history"]:
            _drop_old_ban(entry, f"{field}/Decoding.no_repeat_ngram")


def upgrade_export(manifest: Record) -> None:
    """Migrates a CTranslate2 export's `ringkas.json`."""
    if manifest["format_version"] < 2:
        for how in manifest["description"]["decoding"].values():
            _drop_old_ban(how, "no_repeat_ngram")


def upgrade_experiment(marker: Record, runs: list[str]) -> None:
    """Migrates `experiment.json`, given the names of the runs that its folder holds.

    Where it lists no `older_runs`, all were begun by a release that picked checkpoints whatever
    the table showed, and that did not fit the target length to the corpus.
    """
    marker.setdefault("older_runs", sorted(runs))


def older_run_bindings(lengths: Mapping[str, int]) -> Record:
    """Returns the gin bindings with which a row has the name and the settings of an older run."""
    return {"TASK_FEATURE_LENGTHS": {"targets": _OLD_TARGET_LENGTH, **lengths}}


def upgrade_tagger(texts: Record, arrays: Record) -> None:
    """Migrates the JSON and the arrays of `tagger.npz`. A hash that was not stored becomes 0.

    What they lack decides, and not the version: an update saved format 1's content as format 2.
    """
    texts.setdefault("calibration", None)
    texts.setdefault("lemmas", False)
    texts.setdefault("use_title", True)
    for code in texts["tags"]:
        articles = len(arrays[f"{code}.vectors.indptr"]) - 1
        # Format 1 has no fingerprints, and after an update only those of the last articles.
        known = arrays.get(f"{code}.fingerprints", np.zeros(0, np.uint64))
        arrays[f"{code}.fingerprints"] = np.pad(known, (articles - len(known), 0))
        for name in ("ids", "urls", "sketches"):
            arrays.setdefault(f"{code}.{name}", 0)


def _first_settings(run: Record) -> Record:
    """Returns the history's first entry for run format 1, which has no history."""
    schedule = run["schedule"]
    entry = {
        "from_step": 1,
        "TASK_FEATURE_LENGTHS": run["lengths"],
        "TRAIN_STEPS": schedule["steps"],
        "BATCH_SIZE": schedule["batch_size"],
        "RANDOM_SEED": schedule["seed"],
        "mixture rates": schedule["rates"],
    }
    for field, how in run["decoding"].items():
        entry |= {f"{field}/Decoding.{name}": value for name, value in how.items()}
    return entry


def _drop_old_ban(stored: Record, key: str) -> None:
    if stored.get(key) == _OLD_NO_REPEAT_NGRAM:
        stored[key] = None
