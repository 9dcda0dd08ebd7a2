"""The row that a table of generated summaries or titles gets unasked: the fitted Lead."""

from collections.abc import Mapping, Sequence

from ringkas.corpus import Article
from ringkas.extract.lead import FITTED_LEAD, LEAD_FIELDS
from ringkas.jobs.data import Data
from ringkas.jobs.experiments.definition import Row, System
from ringkas.jobs.experiments.predictions import Predictions, has_gold


def lead_row(
    rows: Sequence[Row],
    data: Data,
    predictions: Predictions,
    references: Mapping[str, Sequence[Article]],
    scored: Sequence[str],
) -> list[Row]:
    """Returns that row, or none if no such field is generated, scored and there to fit on.

    It is tested against the table's baseline if that is a generator, and else against the first.
    """

    def written(row: Row) -> set[str]:
        specs = data.catalogue.drawn(row.system.task) if row.system.task else []
        return {field for spec in specs for field in spec.targets if field in scored}

    def can_be_scored(field: str) -> bool:
        corpora = (name for name, articles in references.items() if has_gold(articles, [field]))
        return any(predictions.lead_corpora(name, [field]) for name in corpora)

    generated = set().union(*map(written, rows))
    fields = [field for field in LEAD_FIELDS if field in generated and can_be_scored(field)]
    if not fields or any(row.name == FITTED_LEAD for row in rows):
        return []
    generators = [row for row in rows if written(row).intersection(fields)]
    baseline = next((row for row in generators if row.baseline == row.name), generators[0])
    return [Row(FITTED_LEAD, System(method="lead", fit=True, lead_fields=fields), baseline.name)]
