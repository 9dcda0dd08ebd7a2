"""The files of a transformers model, in a folder or on the hub."""

import json
from dataclasses import dataclass
from typing import Any

import huggingface_hub
from etils import epath
from huggingface_hub import errors as hub_errors

from ringkas.errors import UserError


@dataclass(frozen=True)
class ModelFiles:
    name: str  # A folder, or a name on the hub.

    def find(self, file_name: str) -> epath.Path | None:
        """The file, downloaded if need be; None if the model has no such file."""
        folder = epath.Path(self.name)
        if folder.is_dir():
            return folder / file_name if (folder / file_name).exists() else None
        try:
            return self._from_hub(file_name)
        except hub_errors.RemoteEntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"The model {self.name!r} is not a folder, and {file_name} could not be fetched "
                f"from the hub ({reason}). Check the name and the connection, or set "
                "INITIAL_CHECKPOINT_PATH to a folder that holds the model."
            ) from error

    def require(self, *file_names: str) -> epath.Path:
        """The first of these files that the model has."""
        for file_name in file_names:
            if path := self.find(file_name):
                return path
        raise UserError(
            f"The model {self.name!r} has no {' or '.join(file_names)}. "
            "Save both the model and its tokeniser there."
        )

    def json(self, file_name: str) -> dict[str, Any]:
        path = self.require(file_name)
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}). Save the model again.") from error

    def _from_hub(self, file_name: str) -> epath.Path | None:
        # What the hub's cache knows is not asked again, so a restart needs no network.
        cached = huggingface_hub.try_to_load_from_cache(self.name, file_name)
        if cached is None:
            return epath.Path(huggingface_hub.hf_hub_download(self.name, file_name))
        return epath.Path(cached) if isinstance(cached, str) else None
