"""Our tasks through SeqIO's own interface."""

import pytest
import seqio

from ringkas import tasks
from ringkas.tasks.token_cache import training_tokens
from ringkas.vocabulary.base import ByteVocabulary
from tests.made import SHORT, short_corpus

LENGTHS = {"inputs": 64, "targets": 24}
BYTES = ByteVocabulary()
BODY, TITLE = "[ARTICLE] Rain shut the old bridge.", "[TITLE] Storm"
SUMMARY, KEYPHRASES = "[SUMMARY] Bridge shut", "[KEYPHRASES] rain <sep> road"


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("lipkey_summary", [BODY], [SUMMARY]),
        ("lipkey_title", [BODY], [TITLE]),
        ("lipkey_keyphrases", [BODY], [KEYPHRASES]),
        ("lipkey_summary_given_title", [TITLE, BODY], [SUMMARY]),
        ("lipkey_summary_given_keyphrases", [KEYPHRASES, BODY], [SUMMARY]),
        ("lipkey_summary_given_title_keyphrases", [TITLE, KEYPHRASES, BODY], [SUMMARY]),
        ("lipkey_multitask_summary_title", [BODY], [SUMMARY, TITLE]),
        ("lipkey_multitask_summary_keyphrases", [BODY], [SUMMARY, KEYPHRASES]),
        ("lipkey_multitask_all", [BODY], [SUMMARY, TITLE, KEYPHRASES]),
        ("maked_en_keyphrases", [BODY], [KEYPHRASES]),
        ("maked_en_multitask_all", [BODY], [KEYPHRASES, TITLE, SUMMARY]),
    ],
)
def test_each_task_reads_and_writes_its_fields(tmp_path, name, source, target):
    tasks.register(short_corpus(tmp_path), "bytes")
    dataset = seqio.get_mixture_or_task(name).get_dataset(LENGTHS, "test", shuffle=False)
    first = next(dataset.as_numpy_iterator())
    assert BYTES.decode(first["inputs"]) == " ".join(source)
    assert list(map(BYTES.decode, BYTES.split_targets(first["targets"].tolist()))) == target


@pytest.mark.parametrize(
    "name",
    [
        "lipkey_sampled_all",
        pytest.param("lipkey_keyphrases", marks=pytest.mark.large),
        pytest.param("maked_keyphrases", marks=pytest.mark.large),
    ],
)
def test_tasks_can_be_packed_as_t5x_consumes_them(tmp_path, name):
    tasks.register(short_corpus(tmp_path), "bytes")
    converter = seqio.EncDecFeatureConverter(pack=True)
    dataset = seqio.get_dataset(name, {"inputs": 64, "targets": 48}, converter, "train", seed=0)
    row = next(dataset.as_numpy_iterator())
    assert row["encoder_segment_ids"].max() == row["decoder_segment_ids"].max() == 2
    bodies = {f"[ARTICLE] {each['article']}": each for each in SHORT}
    for segment in (1, 2):
        article = bodies[
            BYTES.decode(row["encoder_input_tokens"][row["encoder_segment_ids"] == segment])
        ]
        target = row["decoder_target_tokens"][row["decoder_segment_ids"] == segment]
        fields = article["summary"], article["title"], " <sep> ".join(article["keyphrases"])
        assert BYTES.decode(target[1:]) in fields
        assert target[-1] == BYTES.end_id


def test_the_caches_follow_the_files_and_the_lengths(tmp_path):
    def first_target(records, length):
        tasks.register(short_corpus(tmp_path, records, ["train"]), "bytes")
        task = seqio.get_mixture_or_task("lipkey_title")
        cache = training_tokens(task, LENGTHS | {"targets": length}, BYTES)
        return BYTES.decode(cache.targets[1 : cache.target_offsets[1]])

    edited = [SHORT[0] | {"title": "Blood orange"}, *SHORT[1:]]
    assert first_target(SHORT, 24) == "Storm"
    assert first_target(edited, 24) == "Blood orange"
    assert first_target(edited, 9) == "Blood or"
