import errno
import os
import signal
import stat
import subprocess
import sys

import pytest

from ringkas.errors import UserError
from ringkas.files import (
    Incomplete,
    atomic_file,
    atomic_folder,
    finish_write,
    listing,
    read_committed,
    refuse_inputs,
    write_text,
)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("earlier", [0o600, 0o640, 0o666, 0o444])
def test_a_file_keeps_its_mode_and_is_private_until_then(tmp_path, earlier):
    (path := tmp_path / "out").touch()
    path.chmod(earlier)
    os.utime(path, (0, 0))
    with atomic_file(path) as stream:
        assert mode(stream.fileno()) == 0o600
    assert mode(path) == earlier and path.stat().st_mtime > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file away.")
def test_a_file_keeps_its_group_or_else_gives_ours_no_more_than_others(tmp_path, monkeypatch):
    (path := tmp_path / "out").touch()
    path.chmod(0o664)
    os.chown(path, 12, 34)
    write_text(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (12, 34, 0o664)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    write_text(path, "newer")
    assert mode(path) == 0o644


def test_new_output_follows_the_umask_and_may_have_the_longest_name(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain" / "file").touch()
    write_text(file := tmp_path / ("é" * 127), "new")
    with atomic_folder(tmp_path / "folder"):
        pass
    assert mode(file) == mode(tmp_path / "plain" / "file")
    assert mode(tmp_path / "folder") == mode(tmp_path / "plain")


def test_text_goes_through_a_pipe_and_does_not_replace_it(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write_text(path, "a page")
        assert pipe.read() == "a page"


def test_a_write_removes_what_a_killed_one_left_and_spares_a_running_one(tmp_path):
    (tmp_path / ".out.0123abcd.partial").write_text("killed")
    with atomic_file(tmp_path / "out") as stream:
        stream.write(b"slow")
        write_text(tmp_path / "out", "quick")
    assert contents(tmp_path) == {"out": "slow"}


@pytest.mark.parametrize("obstacle", [None, "subfolder", "working directory"])
def test_a_folder_stays_the_same_folder_with_its_other_files(tmp_path, monkeypatch, obstacle):
    (folder := tmp_path / "out").mkdir(0o750)
    for name in ("a", "notes"):
        (folder / name).write_text("old")
    (folder / "a").chmod(0o600)
    if obstacle == "subfolder":
        (folder / "more").mkdir()
    elif obstacle == "working directory":
        monkeypatch.chdir(folder)
    before = folder.stat()
    with atomic_folder(folder) as staged:
        for name in "ab":
            (staged / name).write_text("new")
    assert contents(folder) == {"a": "new", "b": "new", "notes": "old"}
    assert (folder.stat().st_ino, mode(folder), mode(folder / "a")) == (before.st_ino, 0o750, 0o600)
    assert not list(tmp_path.rglob(".*"))


KILLED_AT_A_RENAME = """
import os, signal, sys
from ringkas.files import atomic_folder

def count_down(event, _, left=[int(sys.argv[2])]):
    left[0] -= event == "os.rename"
    if left[0] < 0 and event == "os.rename":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count_down)
with atomic_folder(sys.argv[1]) as staged:
    for name in "ab":
        (staged / name).write_text("new")
"""


@pytest.mark.parametrize(
    ("renames", "next_use", "expected"),
    [(0, finish_write, "old"), (1, listing, "new"), (2, finish_write, "new")],
)
def test_after_a_kill_a_folder_is_all_old_or_all_new(tmp_path, renames, next_use, expected):
    for name in ("a", "b", "notes"):
        (tmp_path / name).write_text("old")
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, tmp_path, str(renames)])
    assert killed.returncode == -signal.SIGKILL
    next_use(tmp_path)
    assert contents(tmp_path) == {"a": expected, "b": expected, "notes": "old"}


def test_a_killed_write_is_finished_before_the_next_and_cannot_undo_it(tmp_path):
    (committed := tmp_path / ".files.0123abcd.whole").mkdir()
    for name in "ab":
        (committed / name).write_text("killed")
    with atomic_folder(tmp_path) as staged:
        (staged / "a").write_text("new")
    assert contents(tmp_path) == {"a": "new", "b": "killed"}
    assert not committed.exists()


def test_a_write_killed_during_another_cannot_undo_it(tmp_path):
    with atomic_folder(tmp_path) as staged:
        (staged / "a").write_text("new")
        (committed := tmp_path / ".files.0123abcd.whole").mkdir()
        (committed / "a").write_text("killed")
    finish_write(tmp_path)
    assert contents(tmp_path) == {"a": "new"}


def test_a_write_that_cannot_be_finished_is_read_and_not_written_past(
    tmp_path, monkeypatch, caplog
):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    for name in "ab":
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(OSError), atomic_folder(tmp_path) as staged:
        (staged / "a").write_text("new")
    [committed] = tmp_path.glob(".*")
    assert mode(committed) == 0o755
    assert [read_committed(file) for file in listing(tmp_path)] == [b"new", b"old"]
    assert "Cannot finish the last write" in caplog.text
    with pytest.raises(OSError), atomic_folder(tmp_path):
        pytest.fail("The earlier files would replace whatever is written here.")


def test_a_link_named_like_a_committed_write_moves_nothing(tmp_path):
    for name in ("download", "home"):
        (tmp_path / name).mkdir()
    (tmp_path / "home" / "notes").write_text("mine")
    (tmp_path / "download" / ".files.0123abcd.whole").symlink_to(tmp_path / "home")
    finish_write(tmp_path / "download")
    assert contents(tmp_path / "home") == {"notes": "mine"}


def test_another_users_write_replaces_nothing_in_a_sticky_folder(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    (tmp_path / "a").write_text("mine")
    (committed := tmp_path / ".files.0123abcd.whole").mkdir()
    (committed / "a").write_text("theirs")
    monkeypatch.setattr(os, "geteuid", lambda: committed.stat().st_uid + 1)
    finish_write(tmp_path)
    assert contents(tmp_path) == {"a": "mine"}


def test_ctrl_c_waits_until_all_of_a_folders_files_have_moved(tmp_path, monkeypatch):
    def replace(*paths, original=os.replace):
        original(*paths)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "replace", replace)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path) as staged:
        for name in "abc":
            (staged / name).write_text("new")
    signal.signal(signal.SIGINT, earlier)
    assert sorted(os.listdir(tmp_path)) == ["a", "b", "c"]


@pytest.mark.parametrize("write", [atomic_file, atomic_folder])
@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), ValueError(f"a library: {os.strerror(errno.ENOSPC)}")]
)
def test_a_full_disk_names_the_output_and_not_the_staged_file(tmp_path, write, error):
    with pytest.raises(OSError) as raised, write(tmp_path / "out"):
        raise type(error)(*error.args)
    assert (raised.value.errno, raised.value.filename) == (errno.ENOSPC, str(tmp_path / "out"))
    assert not list(tmp_path.iterdir())


def test_incomplete_output_replaces_nothing_in_a_bucket_either(bucket):
    for text in ("first", "second"):
        with pytest.raises(UserError, match="is in gs://"), atomic_file(bucket / "a.b.csv") as file:
            file.write(text.encode())
            raise Incomplete("Bad.")
    found = {path.name: path.read_text() for path in bucket.iterdir()}
    assert found == {"a.b.incomplete.csv": "first", "a.b.incomplete-2.csv": "second"}


def test_an_input_is_known_by_a_hard_link_and_a_device_is_never_one(tmp_path):
    (tmp_path / "in").touch()
    os.link(tmp_path / "in", tmp_path / "out")
    with pytest.raises(UserError, match="also an input"):
        refuse_inputs([tmp_path / "new", tmp_path / "out"], [tmp_path / "in"])
    refuse_inputs([os.devnull], [os.devnull])
