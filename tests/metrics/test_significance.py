import numpy as np
import pytest
from scipy import stats

from ringkas.metrics.keyphrases import Match
from ringkas.metrics.scoring import ArticleScores, average
from ringkas.metrics.significance import estimate, holm, resample

KEY = "keyphrases/f1@5"


def equal_systems(rng, systems, articles, parts):
    """Like recalls: skewed, often 0, and alike where an article is hard for every system."""
    ease, gold = rng.beta(1, 3, (articles, 1)), rng.integers(1, 12, (articles, parts))
    return [rng.binomial(gold, ease) / gold for _ in range(systems)]


@pytest.mark.parametrize(
    "parts", [1, pytest.param(2, marks=pytest.mark.large)], ids=["a mean", "the F1 of two means"]
)
def test_two_equal_systems_are_told_apart_about_5_percent_of_the_time(parts):
    rng, trials = np.random.default_rng(0), 1000
    p_values = [
        resample(equal_systems(rng, 2, 50, parts), [(1, 0)], 199, seed)[1][0].p
        for seed in range(trials)
    ]
    rate = np.mean(np.array(p_values) <= 0.05)
    print(f"rejected {rate:.2%}")
    assert 0.035 <= rate <= 0.065


@pytest.mark.large
def test_the_correction_keeps_any_false_finding_among_eight_to_5_percent():
    rng, pairs = np.random.default_rng(0), [(other, 0) for other in range(1, 9)]
    tests = [resample(equal_systems(rng, 9, 60, 1), pairs, 399, seed)[1] for seed in range(300)]
    p_values = [[each.p for each in test] for test in tests]
    raw = np.mean([min(each) <= 0.05 for each in p_values])
    corrected = np.mean([min(holm(each)) <= 0.05 for each in p_values])
    print(f"raw {raw:.2%}, corrected {corrected:.2%}")
    assert 0.01 < corrected < 0.07 and raw > 0.15


def test_a_small_steady_gain_is_found_though_the_intervals_overlap():
    base = np.random.default_rng(0).random((50, 1)) * 0.9
    (first, second), (gain,) = resample([base, base + 0.01], [(1, 0)], 999, 0)
    assert second[0] < first[1]
    assert gain.p == 0.001 and gain.interval == pytest.approx((1, 1))


def test_holm_multiplies_by_the_tests_that_are_left_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.9, 0.8]) == [1, 1]


def rows(parts):
    return [ArticleScores(str(i), "en", {KEY: Match(*each)}) for i, each in enumerate(parts)]


@pytest.mark.parametrize("convention", ["lipkey", "chan"])
def test_intervals_and_p_agree_with_scipy_on_the_convention_s_own_average(convention):
    rng = np.random.default_rng(1)
    # Precision and recall pull apart, so the conventions are far from each other.
    precision = rng.random((2, 10, 1))
    one, other = np.concatenate([precision, (1 - precision) * [[[0.9]], [[0.6]]]], axis=-1)
    every = rows(np.vstack([one, other]))

    def score(indices):
        return average([every[int(i)] for i in indices], convention)[KEY]

    groups = {"en": {"one": rows(one), "other": rows(other)}}
    first, second = estimate(groups, {"other": "one"}, convention, 20_000, 0)
    ours, theirs = np.arange(10), np.arange(10, 20)
    options = {"method": "percentile", "n_resamples": 4000, "rng": 0}
    expected = stats.bootstrap((ours,), score, **options).confidence_interval
    assert first.intervals[KEY] == pytest.approx(tuple(expected), abs=1)

    def gain(a, b):
        return score(a) - score(b)

    found = second.differences[KEY]
    assert found.value == pytest.approx(second.scores[KEY] - first.scores[KEY])
    expected = stats.bootstrap((theirs, ours), gain, paired=True, **options).confidence_interval
    assert found.interval == pytest.approx(tuple(expected), abs=1)
    exact = stats.permutation_test((theirs, ours), gain, permutation_type="samples")
    assert found.p == pytest.approx(exact.pvalue, abs=0.01)


def test_a_score_is_resampled_only_among_the_articles_that_have_it():
    system = [ArticleScores(str(i), "en", {"title/rouge1": i / 20}) for i in range(20)]
    system[3].values[KEY] = Match(0.5, 0.5)
    (found,) = estimate({"en": {"one": system}}, {}, "chan", 200, 0)
    assert found.intervals[KEY] == (50, 50)


def test_where_only_seeds_differ_the_interval_and_p_are_those_of_welchs_t():
    by_seed = {"a": [30, 34, 35], "b": [36, 41, 38, 45]}
    systems = {
        name: [
            ArticleScores(id, "en", {KEY: score / 100}, run)
            for run, score in enumerate(scores)
            for id in "xyz"
        ]
        for name, scores in by_seed.items()
    }
    found = estimate({"en": systems}, {"b": "a"}, "lipkey", 200, 0)[1]
    welch = stats.ttest_ind(by_seed["b"], by_seed["a"], equal_var=False)
    assert found.differences[KEY].p == pytest.approx(welch.pvalue)
    assert found.differences[KEY].interval == pytest.approx(tuple(welch.confidence_interval()))
    alone = stats.ttest_1samp(by_seed["b"], 0).confidence_interval()
    assert found.intervals[KEY] == pytest.approx(tuple(alone))


@pytest.mark.large
def test_with_seeds_equal_systems_are_told_apart_about_5_percent_of_the_time():
    rng, key = np.random.default_rng(0), "summary/rouge1"

    def system(ease, seeds):
        runs = ease + rng.normal(0, 0.02, (seeds, 1)) + rng.normal(0, 0.03, (seeds, len(ease)))
        return [
            ArticleScores(str(index), "en", {key: value}, run)
            for (run, index), value in np.ndenumerate(runs)
        ]

    def rejected_and_covered(seeds):
        ease = rng.uniform(0.45, 0.55, 60)
        systems = {name: system(ease, seeds) for name in "ab"}
        found = estimate({"en": systems}, {"b": "a"}, "lipkey", 200, 0)[1]
        low, high = found.intervals[key]
        return found.differences[key].p < 0.05, low < 50 < high

    rejected, covered = np.mean([rejected_and_covered(3) for _ in range(400)], 0)
    print(f"rejected {rejected:.1%}, covered {covered:.1%}")
    assert 0.02 < rejected < 0.08 and 0.9 < covered < 0.98
    assert np.mean([rejected_and_covered(1)[0] for _ in range(50)]) > 0.4  # Articles alone.
