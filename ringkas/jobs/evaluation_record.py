"""`evaluations.jsonl`: what `eval` and `infer` wrote in a folder, which keeps other splits out."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from ringkas.checkpoints.weights import RUN_FILE
from ringkas.devices.hosts import is_primary_host
from ringkas.errors import UserError
from ringkas.files import write_text
from ringkas.log_files import read_log

RECORD = "evaluations.jsonl"


@dataclass(frozen=True)
class Evaluation:
    """One checkpoint, run over one split. It is a line of the record."""

    mode: str  # `evaluate`, or one of `infer`'s.
    task: str
    tasks: Sequence[str]  # Those that get files: a mixture's members, and their means.
    split: str
    data_dir: str | None
    corpus: str | None  # The fingerprint.
    checkpoint: str
    step: int
    settings: Mapping[str, Any]


def refuse_run_folder(folder: epath.Path) -> None:
    """Keeps `eval` from a run's own scores on dev, which choose its checkpoint."""
    if (folder / RUN_FILE).exists():
        raise UserError(
            f"EVAL_OUTPUT_DIR is the run folder {folder}, whose inference_eval/ holds the scores "
            f"on dev that choose its checkpoint. Name another folder, such as {folder / 'test'}."
        )


def record(folder: epath.Path, evaluation: Evaluation) -> None:
    """Records an evaluation before it starts. Refuses one that would replace another split's."""
    lines = list(read_log(folder / RECORD))
    for task in evaluation.tasks:
        _check_owner(folder, task, evaluation, lines)
    line = json.loads(json.dumps(dataclasses.asdict(evaluation)))
    if is_primary_host() and lines[-1:] != [line]:
        write_text(folder / RECORD, "".join(f"{json.dumps(each)}\n" for each in [*lines, line]))


def _check_owner(
    folder: epath.Path, task: str, new: Evaluation, lines: Sequence[Mapping[str, Any]]
) -> None:
    is_eval = new.mode == "evaluate"
    name = f"inference_eval/{task}-metrics.jsonl" if is_eval else f"{task}-{new.mode}.jsonl"
    if not (file := folder / name).exists():
        return
    cure = f"Choose another {'EVAL' if is_eval else 'INFER'}_OUTPUT_DIR, or move that file away."
    writers = [line for line in lines if line["mode"] == new.mode and task in line["tasks"]]
    if not writers:
        if is_eval:  # It adds to the file, where `infer` writes it anew.
            raise UserError(f"{file} holds scores whose split is not recorded. {cure}")
        return
    old = writers[-1]
    if old["split"] != new.split:
        raise UserError(f"{file} is from the {old['split']} split, not from {new.split}. {cure}")
    if old["data_dir"] != new.data_dir and old["corpus"] != new.corpus:
        raise UserError(f"{file} is from another corpus, {old['data_dir']}. {cure}")
