"""Each file of each cache is damaged in turn. What is read from the cache must not change."""

import random
import shutil

import pytest
import seqio
from etils import epath

from ringkas.jobs import Data
from ringkas.tasks.cache_folder import is_intact, write_checksums
from ringkas.tasks.token_cache import training_tokens
from ringkas.vocabulary.pretrained import load_vocabulary
from tests.commands import ringkas
from tests.experiments import definition, results
from tests.made import short_corpus

LENGTHS = {"inputs": 32, "targets": 16}


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[random.Random(file.suffix).randrange(len(data))] ^= 1
    file.write_bytes(data)


DAMAGES = {
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-4]),
    "flipped": flip_a_bit,
    "deleted": lambda file: file.unlink(),
}


@pytest.mark.parametrize("cache", ["tokens", "tfds"])
def test_damaged_tokens_and_records_are_made_again(tmp_path, monkeypatch, caplog, cache):
    monkeypatch.setenv("RINGKAS_CACHE", str(tmp_path))
    corpus, vocabulary = short_corpus(tmp_path / "in", splits=["train"]), load_vocabulary("bytes")

    def read():
        if cache == "tfds":
            shutil.rmtree(tmp_path / "tokens", ignore_errors=True)
        Data("lipkey_title", corpus).register(vocabulary)
        found = training_tokens(seqio.get_mixture_or_task("lipkey_title"), LENGTHS, vocabulary)
        return found.tally, [array.tolist() for array in found[1:]]

    expected = read()
    files = sorted(path for path in (tmp_path / cache).rglob("*") if path.is_file())
    assert len(files) > 3
    for number, file in enumerate(files):
        list(DAMAGES.values())[number % len(DAMAGES)](file)
        caplog.clear()
        assert read() == expected, file
        assert caplog.text.count("is damaged") == 1, file
    written = [file.stat().st_ino for file in files]
    assert read() == expected and [file.stat().st_ino for file in files] == written


@pytest.mark.parametrize(
    "damage",
    [lambda text: text.replace("train", "trail"), lambda text: "{}", lambda text: "7"],
    ids=["a name", "emptied", "no list"],
)
def test_damage_to_the_list_of_checksums_hides_no_file(tmp_path, damage):
    folder = epath.Path(tmp_path)
    (folder / "train.records").write_text("An article.")
    write_checksums(folder)
    assert is_intact(folder, "train.*")
    checksums = folder / "checksums.json"
    checksums.write_text(damage(checksums.read_text()))
    assert not is_intact(folder, "train.*")


def test_an_experiment_makes_damaged_predictions_again(tmp_path):
    table = definition(tmp_path / "table.gin", [{"name": "Lead", "method": "lead"}])
    job = "experiment", table, "--data", short_corpus(tmp_path / "in"), "--output", tmp_path
    ringkas(*job, "--gin.Experiment.resamples=100")
    file = tmp_path / results(tmp_path)["rows"][0]["predictions"]
    whole = file.read_bytes()
    for damaged in (whole.replace(b"Rain", b"Ruin"), b"".join(whole.splitlines(True)[:-1])):
        file.write_bytes(damaged)
        ringkas(*job, "--gin.Experiment.resamples=100")
        assert file.read_bytes() == whole
        next(file.parent.glob(".*.sha256")).unlink()  # As in a folder from an earlier release.
