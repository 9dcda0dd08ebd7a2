import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import Article
from ringkas.metrics import CONVENTIONS, score_articles
from ringkas.text import normal_form


def score(*pairs, convention="lipkey", language="en", **source):
    """Each pair is a gold and a predicted list. Keys lose their prefix, and values are 0 to 1."""
    references, predictions = (
        [
            Article(str(n), language, keyphrases=tuple(p[side]), **source)
            for n, p in enumerate(pairs)
        ]
        for side in (0, 1)
    )
    scores = score_articles(predictions, references, convention=convention)
    return {key.removeprefix("keyphrases/"): value / 100 for key, value in scores.items()}


def holds(scores, expected):
    return {key: scores[key] for key in expected} == pytest.approx(expected)


def test_each_cut_counts_the_hits_above_it():
    scores = score(("abcd", "axbyzwcvutsd"))  # Hits at ranks 1, 3, 7 and 12 of 12.
    assert holds(scores, {"f1@5": 4 / 9, "f1@10": 6 / 14, "f1@o": 4 / 8, "f1@m": 8 / 16})
    assert holds(scores, {"em_r@5": 2 / 4, "em_r@10": 3 / 4, "em_r@15": 1, "rouge1": 8 / 16})


def test_repeats_and_blanks_take_no_place_in_either_list():
    predicted = ["LOK  sabha", "lok sabha", "", "x", "X", "లోక్సభ", "y", "z"]
    scores = score((["Lok Sabha", "lok sabha", "లోక్\u200cసభ"], predicted))
    assert holds(scores, {"f1@5": 4 / 7, "f1@o": 2 / 4, "em_r@5": 1})


@pytest.mark.parametrize(("convention", "f1"), [("lipkey", 2 / 4), ("meng", 1), ("chan", 4 / 7)])
def test_conventions_differ_in_stems_and_in_short_lists(convention, f1):
    scores = score((["neural networks", "gpu"], ["neural network", "gpu"]), convention=convention)
    assert holds(scores, {"f1@5": f1, "em_r@5": 1 / 2})


def test_chan_alone_takes_the_f1_of_the_means():
    pairs = ("a", "axyz"), ("abcd", "a")  # Precision 1/4 and 1; recall 1 and 1/4.
    assert holds(score(*pairs, convention="meng"), {"f1@m": 2 / 5})
    assert holds(score(*pairs, convention="chan"), {"f1@m": 5 / 8})


def test_stemming_keeps_punctuation():
    assert score((["C++"], ["C#"]), convention="meng")["f1@m"] == 0


def test_similarity_is_averaged_over_all_pairs_and_over_best_matches():
    # Jaro of the first pair is (3/4 + 3/4 + 1) / 3, and Winkler adds 0.1 of the rest per letter.
    scores = score((["abcd"], ["abcx", "wxyz"]))
    jar = 5 / 6 + 0.3 / 6
    assert holds(scores, {"lev@5": 3 / 8, "lev_best@5": 3 / 4, "jar@5": jar / 2, "jar_best@5": jar})


def test_present_and_absent_phrases_are_scored_apart():
    gold = [
        "sea level",
        "floods",
        "rise sea",
        "art",
    ]  # The last two are not in a row, or not whole.
    predicted = ["sea level", "party", "art", "ice", "snow"]
    scores = score((gold, predicted), title="Floods rise", article="Sea-level party.")
    assert holds(scores, {"present_f1@m": 2 / 4, "absent_f1@m": 2 / 5, "absent_r@10": 1 / 2})
    assert holds(scores, {"ceiling": 2 / 4, "word_ceiling": 4 / 5})


def test_presence_follows_the_conventions_stems_and_needs_no_spaces():
    assert score((["flood"], []), article="Floods came.")["ceiling"] == 0
    assert score((["flood"], []), article="Floods came.", convention="meng")["ceiling"] == 1
    assert score((["特朗普"], []), article="美国总统特朗普说。", language="zh")["ceiling"] == 1


def test_a_score_without_gold_phrases_of_its_kind_is_not_reported():
    assert "absent_f1@m" not in score((["rain"], ["snow"]), article="Rain.")
    assert "ceiling" not in score((["rain"], ["snow"]))


def test_no_prediction_scores_zero_everywhere():
    assert set(score((["rain"], [])).values()) == {0}


@given(
    st.lists(st.text().filter(normal_form), min_size=1),
    st.lists(st.text()),
    st.sampled_from(list(CONVENTIONS)),
)
def test_scores_are_bounded_and_the_gold_list_is_perfect(gold, predicted, convention):
    scores = score((gold, predicted), convention=convention, article=" ".join(predicted))
    assert all(0 <= value <= 1 for value in scores.values())
    assert holds(score((gold, gold), convention=convention), {"f1@m": 1, "f1@o": 1})
