"""The copy bonus."""

import collections
import itertools
import shutil

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from ringkas.checkpoints.tuned_decoding import write_tuned_decoding
from ringkas.decoding.beams import Controls, Search, init_beams
from ringkas.decoding.copying import with_copy_bonus
from ringkas.spec.decoding import Decoding
from tests.commands import predict, refusal, ringkas
from tests.made import SHORT

VOCABULARY, LENGTH, END = 6, 8, 0
TOKENS = st.lists(st.integers(0, VOCABULARY - 1), min_size=1, max_size=LENGTH)


@given(source=TOKENS, written=TOKENS)
@example(source=[1, 2, END], written=[1, 2])  # Where a source was cut is no place to end.
def test_a_token_gains_while_the_source_has_it_to_spare_and_most_if_it_goes_on(source, written):
    spare = collections.Counter(source) - collections.Counter(written)
    following = {b for a, b in itertools.pairwise(source) if a == written[-1]} - {END}
    expected = [(3 if x in following else 1) * (x in spare) for x in range(VOCABULARY)]

    how = Decoding(beam_size=1, copy_bonus=3)
    search = Search.of(how, prefix_length=LENGTH, max_length=1, end_id=END, source_length=LENGTH)
    controls = Controls.of(how, source, source_length=LENGTH)
    beams = init_beams(
        prefix=np.pad(written, (0, LENGTH - len(written)))[None],
        controls=controls._replace(source=controls.source[None]),
        search=search,
    )
    beams = beams._replace(position=np.array([len(written) - 1]))
    logits = with_copy_bonus(np.zeros((VOCABULARY, 1), np.float32), beams, search)
    np.testing.assert_allclose(logits[:, 0], expected)


def test_a_great_bonus_makes_each_title_of_its_own_articles_letters(learned):
    run, corpus = learned
    flags = corpus / "test.jsonl", "--fields=title", "--dtype=float32"

    def copied(*more):
        titles = [each["title"] for each in predict(run, *flags, *more)]
        assert all(titles)
        return [set(x) <= set(y["article"]) for x, y in zip(titles, SHORT, strict=True)]

    assert not all(copied())
    assert all(copied("--copy-bonus=100"))


def test_an_int8_export_refuses_a_bonus(learned, int8, tmp_path):
    articles = learned[1] / "test.jsonl"
    assert "cannot honour copy_bonus=3" in refusal("predict", int8, articles, "--copy-bonus=3")
    assert len(ringkas("predict", int8, articles, "--copy-bonus=0").splitlines()) == len(SHORT)
    checkpoint = shutil.copytree(learned[0], tmp_path / "run") / "checkpoint_200"
    write_tuned_decoding(checkpoint, {"title": {"copy_bonus": 3}})
    assert "copy_bonus" in refusal("export", checkpoint, tmp_path / "out", "--format=ctranslate2")
    assert not (tmp_path / "out").exists()
