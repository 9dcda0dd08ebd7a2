"""A CTranslate2 export, and its `ringkas.json`, which says how to use it. It needs no JAX."""

import dataclasses
import json
import zlib
from dataclasses import dataclass, field
from typing import Any

from etils import epath

from ringkas.decoding.settings import Decoding, drop_old_default
from ringkas.errors import UserError
from ringkas.files import absolute, check_format_version
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.pretrained import VOCABULARIES

FORMAT_VERSION = 2  # Version 1 lacks the description's last three fields.
MANIFEST = "ringkas.json"


@dataclass(frozen=True)
class ExportDescription:
    """What prediction needs of a `RunDescription`, under the same names."""

    vocabulary: dict[str, Any]
    task: str
    fields: dict[str, list[list[str]]]
    lengths: dict[str, int]
    decoding: dict[str, Decoding]
    translates: dict[str, str]
    marker_in_source: bool
    prompts: dict[str, str] = field(default_factory=dict)
    languages: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    added_characters: dict[str, str] = field(default_factory=dict)


def write_manifest(folder: epath.Path, run: Any, step: int) -> None:
    """Describes the export in `folder`, with a checksum of each file that is there."""
    names = (each.name for each in dataclasses.fields(ExportDescription))
    description = ExportDescription(**{name: getattr(run, name) for name in names})
    record = {
        "format_version": FORMAT_VERSION,
        "step": step,
        "description": dataclasses.asdict(description),
        "crc32": {file.name: zlib.crc32(file.read_bytes()) for file in sorted(folder.iterdir())},
    }
    (folder / MANIFEST).write_text(json.dumps(record, indent=2) + "\n")


def is_export(path: epath.PathLike) -> bool:
    return (absolute(path) / MANIFEST).exists()


class Export:
    """An exported folder, opened. `batch_size` is how many articles a thread decodes at once."""

    def __init__(self, path: epath.PathLike, batch_size: int = 16) -> None:
        self._path, self.batch_size = absolute(path), batch_size
        file = self._path / MANIFEST
        try:
            record = json.loads(file.read_bytes())
            check_format_version(file, record["format_version"], FORMAT_VERSION)
            self._checksums, stored = dict(record["crc32"]), record["description"]
            if record["format_version"] < 2:
                for how in stored["decoding"].values():
                    drop_old_default(how, "no_repeat_ngram")
            decoding = {name: Decoding(**how) for name, how in stored["decoding"].items()}
            self.description = ExportDescription(**stored | {"decoding": decoding})
            kind = VOCABULARIES[stored["vocabulary"]["kind"]]
            data = self.read(kind.file_name) if kind.file_name else b""
            self.vocabulary: Vocabulary = kind(data, **stored["vocabulary"]["options"])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged ({error!r}). Copy it again.") from error

    def read(self, name: str) -> bytes:
        """Returns one of its files. CTranslate2 itself would not notice damage."""
        file = self._path / name
        if file.exists() and zlib.crc32(data := file.read_bytes()) == self._checksums.get(name):
            return data
        raise UserError(f"{file} is missing or damaged. Copy it again, or export the run again.")
