"""Other systems' outputs are scored for what they say."""

import pytest

from ringkas.corpus import Article
from ringkas.metrics import score_articles
from ringkas.metrics.grounding import UnsupportedShares
from ringkas.metrics.plain_output import plain_prediction, plain_reference

BODY = "Heavy rain shut the old bridge. 1. FC Köln did not play."
GOLD = Article(
    "1",
    "en",
    BODY,
    summary="Rain shut the bridge (again). It opens soon.",
    keyphrases=("heavy rain", "old bridge"),
)


@pytest.mark.parametrize(
    "written",
    [
        ["1. heavy rain", "2. old bridge"],
        ["1) heavy rain", "1) old bridge"],
        ["(1) heavy rain;", "(2) old bridge."],
        ["1.heavy rain\n2.old bridge"],
        ["1. heavy rain 2. old bridge"],
        ["Keywords: 1. heavy rain, 2. old bridge"],
        ["- heavy rain", "* old bridge"],
        ["• heavy rain.", "• old bridge."],
        ["1. **heavy rain**: the cause", "2. **old bridge** - the place"],
        ["**1. heavy rain**", "**2. old bridge**"],
        ['"heavy rain"', '"old bridge".'],
        ["**Keyphrases:** heavy rain", "old bridge."],
        ["Here are the keywords:", "- heavy rain", "- old bridge", "I hope that this helps!"],
        ["Kata kunci:", "1. heavy rain", "2. old bridge"],
        ["a) heavy rain", "b) old bridge"],
        ["[1] heavy rain", "[2] old bridge"],
        ["1 heavy rain", "2 old bridge"],
        ["-heavy rain", "-old bridge"],
        ["• heavy rain • old bridge"],
        ["'heavy rain', 'old bridge'"],
        ["```json", '["heavy rain", "old bridge"]', "```"],
        ["```json", "[", '"heavy rain",', '"old bridge"', "]", "```"],
        ["<pad> heavy rain <sep> old bridge</s>"],
    ],
)
def test_a_lists_layout_is_no_part_of_its_phrases(written):
    prediction = Article("1", "en", keyphrases=tuple(written))
    assert plain_prediction(prediction, GOLD).keyphrases == GOLD.keyphrases
    assert score_articles([prediction], [GOLD])["keyphrases/f1@m"] == 100


@pytest.mark.parametrize(
    "written",
    [
        ("1. FC Köln",),
        ("2. Bundesliga", "rain"),
        ("3.5 inch", "2.4 GHz"),
        ("-5 degrees", "C++", "#MeToo", "U.S."),
        ("Apple Inc.", "rain"),
        ("List<T>", "tags"),
        ("Smith, John", "rain"),
        ("1,500 homes",),
        ("5 euros", "6 nations"),
    ],
)
def test_a_phrase_that_only_looks_laid_out_is_kept(written):
    assert plain_prediction(Article("1", "en", keyphrases=written), GOLD).keyphrases == written


def test_gold_phrases_keep_their_numbers_and_still_match():
    gold = Article("1", "de", "Fußball.", keyphrases=("1. Bundesliga", "2. Bundesliga", "Jr."))
    assert plain_reference(gold) == gold
    assert score_articles([gold], [gold])["keyphrases/f1@m"] == 100


@pytest.mark.parametrize(
    "written",
    [
        "<t> rain shut the bridge -lrb- again -rrb- . </t> <t> it opens soon . </t>",
        "Rain shut the bridge (again).<n>It opens soon.",
        "rain shut the bridge ( again )<q>it opens soon",
        "Rain shut the bridge (again). [X_SEP] It opens soon.",
        "<pad> Rain shut the bridge (again). It opens soon.</s><pad><pad>",
        "en_XX Rain sh@@ ut the bri ##dge (again). It opens soon.<|im_end|>",
        "▁Rain ▁sh ut ▁the ▁bridge ▁( again ). ▁It ▁opens ▁soon .",
        r"Rain shut the bridge &#40;again&#41;.\nIt opens soon.",
        "<think>Be brief.</think>Rain shut the bridge (again). It opens soon.",
        "**Summary:** Rain shut the bridge (again). It opens soon.",
        "Here is a short summary:\n1. Rain shut the bridge (again).\n2. It opens soon.",
    ],
)
def test_marks_and_labels_are_no_words_of_a_summary(written):
    prediction = Article("1", "en", summary=written)
    assert set(score_articles([prediction], [GOLD]).values()) == {100}
    shares = UnsupportedShares([prediction])
    list(shares.watch([GOLD]))
    assert shares.shares()["summary"]["predictions"] == 0


def test_texts_that_share_only_their_marks_score_0(caplog):
    gold = Article("1", "en", summary="<t> rain fell . </t>")
    scores = score_articles([Article("1", "en", summary="<t> prices rose . </t>")], [gold])
    assert set(scores.values()) == {0} and "In 1 of 1 articles, layout" in caplog.text


def test_marks_tell_rouge_lsum_where_sentences_end():
    gold = Article("1", "en", summary="<t> rain fell </t> <t> roads shut </t>")
    scores = score_articles([Article("1", "en", summary="roads shut<q>rain fell")], [gold])
    assert (scores["summary/rougeL"], scores["summary/rougeLsum"]) == (50, 100)


@pytest.mark.parametrize("unit", ["*", "a", " ", "\n", "1. ", "#", "**a"])
def test_a_run_of_one_mark_too_long_for_quadratic_work_is_read_to_its_end(unit):
    text = unit * (1_000_000 // len(unit)) + "x"
    plain = plain_prediction(Article("1", "en", summary=text, keyphrases=(text,)), GOLD)
    assert plain.summary.endswith("x") and plain.keyphrases[-1].endswith("x")
