"""Commands that write are killed, stopped and refused disk space, at seeded random points."""

import random
import shutil
import signal
import sys

import pytest
from etils import epath

from ringkas.corpus import read_articles
from ringkas.files import finish_write
from tests.commands import on_split, training
from tests.experiments import definition
from tests.faults import Fault, leftovers, run_forked, snapshot
from tests.made import SAMPLE, SHORT, read_lines, short_corpus, write_lines
from tests.made_site import news, serve

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It forks after importing JAX.")

TAGGER = "extract --method tagger --fit in.jsonl --save out"
COMPARE = "compare corpus/dev.jsonl --references corpus/test.jsonl --resamples 100 --output out"
REPORT = ["out/results.json", "out/report.html", "out/notes.txt"]
# The arguments, and the private files that are there before. All the output must appear at once.
AT_ONCE = {
    "convert": ("corpus convert in.jsonl --output out.parquet", ["out.parquet"]),
    "split": ("corpus split in.jsonl --output out", []),
    "split beside a file": ("corpus split in.jsonl --output out --format csv", ["out/notes.txt"]),
    "stats": ("corpus stats corpus --html out.html", ["out.html"]),
    "build": ("corpus build pages --output out.jsonl.gz", ["out.jsonl.gz"]),
    "extract": ("extract in.jsonl --method lead --output out.csv", ["out.csv"]),
    "tagger": (TAGGER, ["out/tagger.json", "out/tagger.npz"]),
    "compare": (COMPARE, REPORT),
    "export": ("export {run} out", []),
    "int8": ("export {run} out --format ctranslate2", []),
    "predict": (
        "predict {run} corpus/test.jsonl --dtype float32 --output out.jsonl",
        ["out.jsonl"],
    ),
}
# These finish their files one after another.
IN_STEPS = {
    "infer": (on_split("infer", "{run}", "out"), ["out/lipkey_title-predict.jsonl"]),
    "eval": (on_split("eval", "{run}", "out"), []),
    "train": (
        training(
            "out", "corpus", "lipkey_title", "--gin.CHECKPOINT_PERIOD=1", "--tfds_data_dir=.tfds"
        ),
        [],
    ),
    "experiment": ("experiment table.gin --data corpus --output out", REPORT),
}
COMMANDS = AT_ONCE | IN_STEPS
SIGNALS = [signal.SIGKILL, None, signal.SIGTERM, signal.SIGXFSZ]
# One command for each way to write, and its number of faults. The large tests try every command.
QUICK = {"convert": 4, "split": 4, "split beside a file": 4, "train": 1, "eval": 1, "experiment": 2}
SWEEP = [pytest.param(name, 12, marks=pytest.mark.large) for name in COMMANDS]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_lines(folder / "in.jsonl", read_lines(SAMPLE / "train.jsonl")[:12])
    short_corpus(folder / "corpus", SHORT)
    (folder / "pages").mkdir()
    for name in "ab":
        (folder / "pages" / f"{name}.html").write_text(news(name))
    rows = [{"name": "Lead", "method": "lead"}]
    definition(folder / "table.gin", rows, "Experiment.resamples = 100")
    return folder


def random_faults(seed, count, changes, folder):
    """Takes turns among the kinds of fault, each at a point that the command will reach."""
    chance = random.Random(seed)
    written = [*folder.glob("out.*"), *folder.glob("out/**/*")]
    largest = max(path.stat().st_size for path in written if path.is_file())
    largest = min(largest, 100_000)  # Orbax's larger files differ in size from run to run.
    for number in (SIGNALS * count)[:count]:
        yield Fault(
            number, chance.randrange(largest if number in (None, signal.SIGXFSZ) else changes)
        )


def assert_ended_by(fault, outcome):
    if fault.signal == signal.SIGTERM and "Done." in outcome.said:
        return  # Training that is asked to stop during its last save just finishes.
    expected = {None: 2, signal.SIGTERM: 128 + signal.SIGTERM}.get(fault.signal) or -fault.signal
    assert outcome.status == expected, (fault, outcome.said)
    assert "Traceback" not in outcome.said, outcome.said
    if fault.signal is None:
        assert outcome.said.count("ringkas: error: Could not write") == 1, outcome.said


def arguments_of(name, run):
    command, _ = COMMANDS[name]
    words = command.split() if isinstance(command, str) else command
    return [word.replace("{run}", str(run)) for word in words]


def prepared(name, inputs, folder):
    """A copy of the inputs, with the command's earlier output."""
    shutil.copytree(inputs, folder)
    for file in COMMANDS[name][1]:
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text("earlier")
        (folder / file).chmod(0o600)
    return folder


@pytest.mark.parametrize(("name", "count"), [*QUICK.items(), *SWEEP])
def test_output_is_old_or_new_after_a_fault_and_the_same_command_succeeds(
    name, count, inputs, learned, tmp_path
):
    arguments = arguments_of(name, learned[0])
    # All the folders' names have one length, as gin wraps a long path in `config.gin`.
    reference = prepared(name, inputs, tmp_path / "ok")
    old = snapshot(reference)
    undisturbed = run_forked(arguments, reference)
    assert undisturbed.status == 0, undisturbed.said
    new = snapshot(reference)
    assert new != old
    assert all(new[file][0] == old[file][0] for file in old)

    for index, fault in enumerate(random_faults(name, count, undisturbed.changes, reference)):
        folder = prepared(name, inputs, tmp_path / f"{index:02}")
        assert_ended_by(fault, run_forked(arguments, folder, fault))
        if fault.signal in (None, signal.SIGTERM) and name != "train":
            assert leftovers(folder) == [], fault
        # A reader would finish a committed write. The command must also do that by itself.
        as_read = shutil.copytree(folder, tmp_path / f"{index}-read", symlinks=True)
        finish_write(epath.Path(as_read / "out"))
        left = snapshot(as_read, written_in=folder)
        if name in AT_ONCE:
            assert left in (old, new), fault
        assert all(left.get(file) in (old.get(file), new.get(file)) for file in left | old)

        again = run_forked(arguments, folder)
        assert again.status == 0, (fault, again.said)
        assert snapshot(folder) == new, fault
        assert leftovers(folder) == [], fault


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("stats", 1000),
        ("build", 20),
        ("extract", 100),
        ("tagger", 1000),
        ("compare", 1000),
        ("export", 100_000),
        ("int8", 100_000),
    ],
)
def test_a_full_disk_leaves_the_earlier_output(name, size, inputs, learned, tmp_path):
    folder, fault = prepared(name, inputs, tmp_path / "folder"), Fault(None, size)
    old = snapshot(folder)
    assert_ended_by(fault, run_forked(arguments_of(name, learned[0]), folder, fault))
    assert snapshot(folder) == old
    assert leftovers(folder) == []


def test_a_crawl_ends_the_same_after_each_kind_of_fault(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve() as site:
        site.pages = {f"/{n}": news(str(n), f"/{min(n + 1, 3)}") for n in range(4)}
        arguments = "corpus", "build", f"{site.url}/0", "--delay=0", "--output=out.jsonl"
        changes = run_forked(arguments, tmp_path).changes
        expected = list(read_articles(tmp_path / "out.jsonl"))
        assert len(expected) == 4
        for index, fault in enumerate(random_faults("crawl", 4, changes, tmp_path)):
            (folder := tmp_path / str(index)).mkdir()
            assert_ended_by(fault, run_forked(arguments, folder, fault))
            assert run_forked(arguments, folder).status == 0
            assert list(read_articles(folder / "out.jsonl")) == expected
            assert leftovers(folder) == []


@pytest.mark.parametrize(
    ("size", "named"), [(300, "ringkas_articles/all"), (100_000, "checkpoint_2")]
)
def test_training_on_a_full_disk_gives_one_message(inputs, tmp_path, size, named):
    # Lengths of its own, as a job whose tasks are cached prepares no corpus.
    lengths = f"--gin.TASK_FEATURE_LENGTHS={{'inputs': {61 + size % 7}, 'targets': 23}}"
    job = training("out", inputs / "corpus", "lipkey_title", "--tfds_data_dir=tfds", lengths)
    fault = Fault(None, size)
    outcome = run_forked(job, tmp_path, fault)
    assert_ended_by(fault, outcome)
    assert named in outcome.said.splitlines()[-1]
    assert "Error" not in outcome.said and "Warning" not in outcome.said, outcome.said
