"""A CTranslate2 export, and its `ringkas.json`, which says how to use it. It needs no JAX."""

import json
import zlib
from functools import cached_property
from typing import NoReturn

from etils import epath

from ringkas.checkpoints.weights import EXPORT_FILE, Hints, Weights
from ringkas.errors import UserError
from ringkas.files import absolute, check_format_version
from ringkas.migrations import upgrade_export
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.pretrained import VOCABULARIES

FORMAT_VERSION = 2


class Export(Weights):
    engine = "ctranslate2"

    def __init__(self, name: epath.PathLike, hints: Hints) -> None:
        super().__init__(name, hints)
        file = absolute(name) / EXPORT_FILE
        try:
            manifest = json.loads(file.read_bytes())
            check_format_version(file, manifest["format_version"], FORMAT_VERSION)
            upgrade_export(manifest)
            self._checksums = dict(manifest["crc32"])
            self.step = manifest["step"]
            self.spec = ModelSpec.from_json(manifest["description"])
            described = manifest["description"]["vocabulary"]
            kind = VOCABULARIES[described["kind"]]
            data = self.file(kind.file_name) if kind.file_name else b""
            self.vocabulary = kind(data, **described["options"]).with_fields(self.spec.own_fields)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged ({error!r}). Copy it again.") from error

    def has_file(self, name: str) -> bool:
        return name in self._checksums

    def file(self, name: str) -> bytes:
        """Returns one of its files. CTranslate2 itself would not notice damage."""
        file = absolute(self.name) / name
        if file.exists() and zlib.crc32(data := file.read_bytes()) == self._checksums.get(name):
            return data
        raise UserError(f"{file} is missing or damaged. Copy it again, or export the run again.")

    @cached_property
    def config(self) -> NoReturn:
        self.read()

    def load(self, mesh: object, fully_sharded: bool = False) -> NoReturn:
        self.read()

    def read(self) -> NoReturn:
        raise UserError(
            f"{self.name} is a CTranslate2 export, which can only predict and serve. Name the run "
            "that it was made from."
        )


def write_manifest(folder: epath.Path, weights: Weights) -> None:
    """Describes the export in `folder`, with a checksum of each file that is there."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "step": weights.step,
        "description": {"vocabulary": weights.vocabulary.description, **weights.spec.to_json()},
        "crc32": {file.name: zlib.crc32(file.read_bytes()) for file in sorted(folder.iterdir())},
    }
    (folder / EXPORT_FILE).write_text(json.dumps(manifest, indent=2) + "\n")
