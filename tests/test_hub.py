"""Downloads, from a mock of the hub on loopback."""

import hashlib
import http.server
import threading
import time

import pytest
from huggingface_hub import constants

from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from tests.commands import refusal, training
from tests.made import SAMPLE

OLD, NEW = "a" * 40, "b" * 40
COMMITS = {"main": NEW, "v1": OLD, "refs%2Fpr%2F3": OLD, OLD: OLD, NEW: NEW}
CONFIGS = {OLD: b'{"release": 1}', NEW: b'{"release": 2}'}
REFUSALS = {
    "gated": (401, {"X-Error-Code": "GatedRepo"}),
    "unaccepted": (403, {"X-Error-Code": "GatedRepo"}),
    "private": (401, {"X-Error-Code": "RepoNotFound"}),
    "expired": (401, {"X-Error-Message": "Invalid credentials in Authorization header"}),
    "down": (500, {}),
}


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves `/owner/MODEL/resolve/REVISION/config.json`."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        if "/resolve/" not in self.path:
            return self.answer(404, {})
        _, _, model, _, revision, file = self.path.split("/")
        if model in REFUSALS:
            return self.answer(*REFUSALS[model])
        if revision not in COMMITS:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        headers = {"X-Repo-Commit": COMMITS[revision]}
        if file != "config.json":
            return self.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        content = CONFIGS[COMMITS[revision]]
        blob = b"blob %d\0%b" % (len(content), content)
        return self.answer(200, headers | {"ETag": hashlib.sha1(blob).hexdigest()}, content)

    do_GET = do_HEAD

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[:5] if self.server.cuts else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.cuts = [], False
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda _: None)  # The client pauses between its tries.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def release(name):
    return ModelFiles(name).json("config.json")["release"]


def test_a_pinned_revision_is_used_whatever_the_cache_holds(hub):
    assert release("owner/model") == 2
    assert [release(f"owner/model@{x}") for x in ("v1", OLD, "refs/pr/3", NEW)] == [1, 1, 1, 2]
    assert release("owner/model") == 2


def test_a_second_job_does_not_ask_the_hub(hub):
    files = ModelFiles("owner/model@v1")
    first = files.find("absent.json", "config.json")
    hub.asked.clear()
    assert files.find("absent.json", "config.json") == first and not files.find("absent.json")
    assert hub.asked == []


def test_a_damaged_file_in_the_cache_is_named_with_its_cure(hub):
    ModelFiles("owner/model@v1").require("config.json").write_bytes(CONFIGS[OLD][:5])
    cure = "hf download owner/model --revision v1 --force-download"
    with pytest.raises(UserError, match=rf"config\.json is damaged .* `{cure}`"):
        release("owner/model@v1")


def test_a_folder_may_have_an_at_sign_in_its_name(hub, tmp_path):
    (folder := tmp_path / "model@v1").mkdir()
    (folder / "config.json").write_text('{"release": 3}')
    assert release(str(folder)) == 3 and hub.asked == []


def test_a_cut_download_is_reported_and_the_next_try_succeeds(hub):
    hub.cuts = True
    with pytest.raises(UserError, match=r"download from the hub failed .* run the command again"):
        release("owner/model")
    hub.cuts = False
    assert release("owner/model") == 2


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("owner/gated", "is gated. Accept its terms .* `hf auth login`"),
        ("owner/unaccepted", "is gated. Accept its terms"),
        ("owner/private", "not a public model .* `hf auth login`"),
        ("owner/expired", "refused your token"),
        ("owner/down", "download from the hub failed .*500"),
        ("owner/model@v7", "has no branch, tag or commit 'v7'"),
    ],
)
def test_a_refusal_names_its_cure(hub, name, advice):
    with pytest.raises(UserError, match=advice):
        release(name)


def test_a_revision_reaches_the_hub_from_a_gin_flag(hub, tmp_path):
    job = training(tmp_path / "run", SAMPLE, "lipkey_title")
    assert "commit 'v7'" in refusal(*job, "--gin.INITIAL_CHECKPOINT_PATH=owner/model@v7")


@pytest.mark.parametrize("beside", [[], ["config.json", "model.safetensors"]])
def test_an_adapters_folder_is_explained(tmp_path, beside):
    for name in ("adapter_config.json", "adapter_model.safetensors", *beside):
        (tmp_path / name).write_text("{}")
    job = training(tmp_path / "run", SAMPLE, "lipkey_title")
    for command in (
        [*job, f"--gin.INITIAL_CHECKPOINT_PATH={tmp_path}"],
        ["predict", tmp_path, SAMPLE / "test.jsonl"],
        ["export", tmp_path, tmp_path / "export"],
    ):
        assert "merge_and_unload" in refusal(*command)
