"""Chooses the shapes of a job's batches. Each is compiled, so there are at most two."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from ringkas.devices.attention import Tier
from ringkas.devices.backend import Backend
from ringkas.train.sampling import LENGTHS, Sampler, deal

_SAMPLED_EXAMPLES, _MIN_SAMPLED_STEPS, _MAX_SAMPLED_STEPS = 16384, 32, 400
_MARGIN = 1.015  # For batches that are a little longer than any in the sample.
_MULTIPLE = 8
_COVERAGES = 1.0, 0.99, 0.95, 0.9, 0.8  # Shares of the sample that the usual shape may fit.
# Costs, in source tokens' worth of dense layers, and as shares of a job's time.
_TARGET_TOKEN_COST, _ATTENTION_PAIR_COST = 2, 1 / 1500
_SHAPE_COST, _TIER_COST = 0.05, 0.01


class Layout(NamedTuple):
    """How a job divides a batch, and what its backend asks for."""

    devices: int = 1  # Along the mesh's data axis.
    microbatches: int = 1
    max_microbatch_tokens: float = math.inf
    max_tiers: int = 1

    @classmethod
    def of(cls, mesh: Mesh, backend: Backend, microbatches: int = 1) -> "Layout":
        return cls(
            mesh.shape["data"], microbatches, backend.max_microbatch_tokens, backend.max_tiers
        )


class Shape(NamedTuple):
    """The sizes of a batch. In a microbatch, a device has one row of sources and one of targets."""

    microbatches: int
    source_tokens: int  # In a row.
    target_tokens: int
    tiers: tuple[Tier, ...]  # To what lengths attention pads a row's sources, longest first.
    target_length: int  # To what length it pads the targets.

    @classmethod
    def full(cls, microbatches: int, articles: int, source: int, target: int) -> "Shape":
        """Returns the shape for rows of `articles` that may all have these lengths."""
        tiers = (Tier(articles, source),)
        return cls(microbatches, articles * source, articles * target, tiers, target)

    def fits(self, lengths: np.ndarray) -> np.ndarray:
        """Returns whether each row fits, given [..., articles, 2] source and target lengths."""
        sources = [tier.length for tier in self.tiers for _ in range(tier.sequences)]
        limits = [(source, self.target_length) for source in sources]
        totals_fit = lengths.sum(-2) <= (self.source_tokens, self.target_tokens)
        return totals_fit.all(-1) & (lengths <= limits).all((-1, -2))

    def cost(self) -> float:
        pairs = sum(count * length * (length + self.target_length) for count, length in self.tiers)
        tokens = self.source_tokens + _TARGET_TOKEN_COST * self.target_tokens
        return self.microbatches * (tokens + _ATTENTION_PAIR_COST * pairs)

    def __str__(self) -> str:
        return f"{self.microbatches} x {self.source_tokens}/{self.target_tokens} tokens"


def deal_rows(lengths: np.ndarray, rows: int) -> np.ndarray:
    """Returns which of a batch's examples, given their [batch, 2] lengths, go into each row."""
    return deal(lengths, rows, np.random.default_rng(0))


def choose_shapes(sampler: Sampler, layout: Layout) -> list[Shape]:
    """Returns a shape that fits nearly all batches tightly, and then one that fits any batch."""
    articles = sampler.batch_size // layout.devices
    longest = _round_up(np.max([task.longest() for task in sampler.tasks], axis=0))
    longest_source, longest_target = longest.tolist()
    sample = _sample_lengths(sampler)

    def microbatches(article_tokens: float, max_tokens: float) -> int:
        """Returns the fewest that the layout allows, and whose rows are within `max_tokens`."""
        for count in range(layout.microbatches, articles, layout.microbatches):
            if articles % count == 0 and articles / count * article_tokens <= max_tokens:
                return count
        return articles

    def fitting_any(max_tokens: float) -> Shape:
        count = microbatches(longest_source + longest_target, max_tokens)
        return Shape.full(count, articles // count, longest_source, longest_target)

    count = microbatches(sample.sum(-1).mean(), layout.max_microbatch_tokens)
    rows = np.array([batch[deal_rows(batch, count * layout.devices)] for batch in sample])
    full = fitting_any(layout.max_microbatch_tokens)

    def mean_cost(shape: Shape) -> float:
        """Returns a step's cost if the batches that do not fit `shape` take the full one."""
        share = shape.fits(rows).all(-1).mean()
        cost = share * shape.cost() + (1 - share) * full.cost()
        return cost * (1 + _SHAPE_COST) if share < 1 else cost

    candidates = (_tight_shape(rows, count, each, longest, layout.max_tiers) for each in _COVERAGES)
    usual = min(candidates, key=mean_cost)
    if full.cost() <= mean_cost(usual) * (1 + _SHAPE_COST):
        return [full]
    # In more microbatches, so that a rare long batch needs no more memory than the others.
    return [usual, fitting_any(usual.source_tokens + usual.target_tokens)]


def _sample_lengths(sampler: Sampler) -> np.ndarray:
    """Returns typical steps' source and target lengths, as [steps, batch, 2]."""
    steps = np.clip(_SAMPLED_EXAMPLES // sampler.batch_size, _MIN_SAMPLED_STEPS, _MAX_SAMPLED_STEPS)
    # A small corpus's epochs are all alike, and each takes time to deal.
    steps = min(steps, _MIN_SAMPLED_STEPS * sampler.steps_per_epoch)
    return np.array([sampler.draws(step)[:, LENGTHS] for step in sampler.typical_steps(steps)])


def _tight_shape(
    rows: np.ndarray, microbatches: int, coverage: float, longest: np.ndarray, max_tiers: int
) -> Shape:
    """Returns a shape that fits about this share of the steps in [steps, rows, articles, 2]."""

    def needed(values: np.ndarray) -> np.ndarray:
        of_longest_row = values.max(axis=1)
        return _round_up(_MARGIN * np.quantile(of_longest_row, coverage, axis=0))

    articles = rows.shape[2]
    source_tokens, target_tokens = np.minimum(needed(rows.sum(2)), articles * longest).tolist()
    sources, targets = np.minimum(needed(rows), longest).T.tolist()  # For each place in a row.

    def with_cuts(cuts: list[int]) -> Shape:
        """Returns the shape in which a new tier starts at each of these places."""
        edges = itertools.pairwise([0, *sorted(cuts), articles])
        tiers = tuple(Tier(stop - start, sources[start]) for start, stop in edges)
        return Shape(microbatches, source_tokens, target_tokens, tiers, max(targets))

    cuts: list[int] = []
    while len(cuts) + 1 < min(max_tiers, articles):
        options = ([*cuts, cut] for cut in range(1, articles) if cut not in cuts)
        best = min(options, key=lambda each: with_cuts(each).cost())
        if with_cuts(best).cost() > (1 - _TIER_COST) * with_cuts(cuts).cost():
            break
        cuts = best
    return with_cuts(cuts)


def _round_up(lengths: np.ndarray) -> np.ndarray:
    return np.ceil(lengths / _MULTIPLE).astype(int) * _MULTIPLE
