"""`compare`: scores several systems' predictions, and tests each against the first."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from etils import epath

from ringkas.corpus import Article
from ringkas.corpus.article import fields_of
from ringkas.errors import UserError
from ringkas.eval.comparison.report_files import output_folder, write_report
from ringkas.eval.comparison.results import Results, Scoreboard, Scoring, results_json
from ringkas.metrics.focus_coverage import EmbedTokens

_logger = logging.getLogger(__name__)


def compare(
    systems: Mapping[str, Iterable[Article]],
    references: Iterable[Article],
    *,
    output: epath.PathLike | None = None,
    scores: Sequence[str] = (),
    convention: str = "lipkey",
    stem_rouge: bool = False,
    embed: EmbedTokens | None = None,
    by_language: bool = False,
    resamples: int = Scoring.resamples,
    seed: int = 0,
    use_title: bool = True,
) -> dict[str, Any]:
    """Scores each system with intervals, and tests it against the first. Returns `results.json`.

    Args:
        systems: The predictions, by the system's name.
        references: The articles with the gold fields.
        output: A folder for `results.json`, the tables and `report.html`.
        scores: The score keys that the tables show, in place of the default ones.
        by_language: Whether each language gets rows and tests of its own as well.
        use_title: Whether the systems read the title. If not, it makes no keyphrase present.
    """
    references = list(references)
    scoring = Scoring(
        scores=scores,
        convention=convention,
        stem_rouge=stem_rouge,
        by_language=by_language,
        resamples=resamples,
        seed=seed,
        use_title=use_title,
        fields=fields_of(references),
    )
    return results_json(compare_systems(systems, references, scoring, embed, output))


def compare_systems(
    systems: Mapping[str, Iterable[Article]],
    references: Iterable[Article],
    scoring: Scoring,
    embed: EmbedTokens | None,
    output: epath.PathLike | None,
) -> Results:
    """Does the work of `compare`, and returns results that can also be shown as tables."""
    if not systems:
        raise UserError("There is nothing to compare. Give at least one system's predictions.")
    folder = None if output is None else output_folder(output)
    board = Scoreboard(references, scoring)
    for name, predictions in systems.items():
        try:
            board.add(name, [predictions], embed, use_title=scoring.use_title)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    first, *others = systems
    results = Results("Comparison", board, dict.fromkeys(others, first))
    for row in results.overall[1:]:
        if not row.differences:
            _logger.warning("%s has no field that %s has, so it is not tested.", row.name, first)
    if folder:
        write_report([results], folder)
    return results
