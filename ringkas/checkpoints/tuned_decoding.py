"""A checkpoint's tuned decoding. It lies in the checkpoint, as it suits only those weights."""

import json

from etils import epath

from ringkas.errors import UserError
from ringkas.files import check_format_version, write_text
from ringkas.spec.decoding import Changes
from ringkas.spec.model import ModelSpec

TUNED_FILE = "tuned_decoding.json"
TUNED_SETTINGS = ("beam_size", "length_penalty", "min_length", "copy_bonus")
_FORMAT_VERSION = 1


def with_tuned_decoding(spec: ModelSpec, checkpoint: epath.Path) -> ModelSpec:
    if not (file := checkpoint / TUNED_FILE).exists():
        return spec
    try:
        stored = json.loads(file.read_bytes())
        check_format_version(file, stored["format_version"], _FORMAT_VERSION)
        return spec.with_decoding(stored["decoding"])
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{file} is damaged ({error!r}). Delete it, and tune again.") from error


def write_tuned_decoding(checkpoint: epath.Path, decoding: Changes) -> None:
    stored = {"format_version": _FORMAT_VERSION, "decoding": decoding}
    write_text(checkpoint / TUNED_FILE, json.dumps(stored, indent=2) + "\n")
