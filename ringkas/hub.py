"""Finds the files of a transformers model, in a folder or on the Hugging Face Hub."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import huggingface_hub
from etils import epath
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils import httpx

from ringkas.errors import UserError, no_space_reason

# A lost connection raises the HTTP client's own error, or RuntimeError in a download through Xet.
_DOWNLOAD_ERRORS = (OSError, ValueError, RuntimeError, httpx.HTTPError, hub_errors.XetDownloadError)
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"
_ADAPTER = "adapter_config.json"


@dataclass(frozen=True)
class ModelFiles:
    name: str  # A folder, a name on the hub, or `name@revision` for a branch, tag or commit.

    @property
    def cure(self) -> str:
        """What to do about one of its files that is damaged."""
        if epath.Path(self.name).exists():
            return "Save or copy the model again."
        repo, _, revision = self.name.partition("@")
        pinned = f" --revision {revision}" if revision else ""
        return f"Download it again with `hf download {repo}{pinned} --force-download`."

    def find(self, *file_names: str) -> epath.Path | None:
        """Returns the first of these files that the model has, and downloads it if need be."""
        folder = epath.Path(self.name)
        if folder.is_dir():
            return next((folder / name for name in file_names if (folder / name).exists()), None)
        try:
            return self._download(file_names)
        except _DOWNLOAD_ERRORS as error:
            raise UserError(self._explain(error)) from error

    def require(self, *file_names: str) -> epath.Path:
        """Like `find`, but raises an error if the model has none of the files."""
        if path := self.find(*file_names):
            return path
        if self.find(_ADAPTER):
            raise _adapter_error(self.name)
        raise UserError(
            f"Found no {' or '.join(file_names)} for the model {self.name!r}. Check the name; a "
            "folder must hold both the model and its tokeniser."
        )

    def json(self, file_name: str) -> dict[str, Any]:
        path = self.require(file_name)
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}). {self.cure}") from error

    def optional(self, file_name: str) -> epath.Path | None:
        """Like `find`, but also None if there is no network to ask."""
        try:
            return self.find(file_name)
        except UserError as error:
            # As in transformers: a cached model must load offline, though most lack such files.
            if isinstance(error.__cause__, hub_errors.LocalEntryNotFoundError):
                return None
            raise

    def optional_json(self, file_name: str) -> dict[str, Any]:
        return self.json(file_name) if self.optional(file_name) else {}

    def model_type(self, known: Collection[str]) -> str:
        """Returns the config's `model_type`, which must be one of `known`."""
        refuse_adapter_folder(self.name)
        found = str(self.json("config.json").get("model_type", ""))
        if found not in known:
            raise UserError(
                f"{self.name!r} is a model of type {found!r}. "
                f"Use one of these types: {', '.join(known)}."
            )
        return found

    def _download(self, file_names: tuple[str, ...]) -> epath.Path | None:
        repo, _, revision = self.name.partition("@")
        where: dict[str, Any] = {"repo_id": repo, "revision": revision or None}
        # The cache also records which files a model lacks, so a second job needs no network.
        known = {n: huggingface_hub.try_to_load_from_cache(filename=n, **where) for n in file_names}
        for cached in known.values():
            if isinstance(cached, str):
                return epath.Path(cached)
        for name in (name for name, cached in known.items() if cached is None):
            try:
                return epath.Path(huggingface_hub.hf_hub_download(filename=name, **where))
            except hub_errors.EntryNotFoundError as error:
                # A mirror answers a plain 404, which the client takes for a lost connection.
                response = getattr(error, "response", getattr(error.__cause__, "response", None))
                if response is None or response.status_code != 404:
                    raise
        return None

    def _explain(self, error: Exception) -> str:
        """Returns the message for a failed download."""
        repo, _, revision = self.name.partition("@")
        if full := no_space_reason(error):
            return f"Could not store the model {repo!r} ({full}). Free some space, or set HF_HOME."
        if isinstance(error, hub_errors.GatedRepoError):
            return f"The model {repo!r} is gated. Accept its terms on the hub, and {_LOG_IN}."
        if isinstance(error, hub_errors.RevisionNotFoundError):
            return f"The model {repo!r} has no branch, tag or commit {revision!r}. Check the name."
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        if isinstance(error, hub_errors.HFValidationError | hub_errors.RepositoryNotFoundError):
            return (
                f"{self.name!r} is not a folder, and not a public model on the hub. Check "
                f"the name. For a private model, {_LOG_IN}."
            )
        if getattr(getattr(error, "response", None), "status_code", None) == 401:
            return f"The hub refused your token for {repo!r}. With a new one, {_LOG_IN}."
        return (
            f"The model {self.name!r} is not a folder, and its download from the hub failed "
            f"({reason}). Check the name and the connection, and run the command again."
        )


def refuse_adapter_folder(folder: epath.PathLike) -> None:
    """Refuses a folder with an adapter. Any whole weights beside it may lack what it learned."""
    if (epath.Path(folder) / _ADAPTER).exists():
        raise _adapter_error(str(folder))


def _adapter_error(name: str) -> UserError:
    return UserError(
        f"{name!r} holds a PEFT adapter, such as LoRA, which only says how to change another "
        "model. Merge the two with PEFT's merge_and_unload(), save the result and its tokeniser "
        "in a new folder, and give that to `ringkas train` or `ringkas eval`."
    )
