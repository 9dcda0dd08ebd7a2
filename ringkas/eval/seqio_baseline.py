"""What `eval` shows beside a model's scores: the fitted Lead's, and the texts' lengths."""

from collections.abc import Mapping

from ringkas.eval.seqio_evaluation import Groups, Scores, TaskOutput, group_means
from ringkas.extract import extract
from ringkas.extract.lead import LEAD_FIELDS, SAMPLE_SIZE
from ringkas.metrics.lengths import MeanLengths, length, mean_lengths
from ringkas.tasks.seqio_task import ArticleTask

_Outputs = Mapping[ArticleTask, TaskOutput]


def lead_scores(outputs: _Outputs, groups: Groups) -> Scores:
    """Returns the scores of each task whose train split can fit a Lead, and the groups' means.

    A group has a mean of a score only if every task behind the model's mean is behind it too.
    """
    scores, unfitted = {}, {}
    for task, output in outputs.items():
        field, source = task.spec.targets[0], task.source
        if field not in LEAD_FIELDS:
            continue
        if (
            task.spec.target_language
            or "train" not in source.splits
            or not source.count_usable("train")
        ):
            unfitted[task.name] = field
            continue
        fit = source.sample("train", SAMPLE_SIZE * len(source.languages("train")))
        # The corpus has removed any leaks, unless it was told to keep them.
        copied = extract(output.articles, "lead", fit=fit, lead_fields=[field], keep_leaks=True)
        (metric,) = task.predict_metric_fns
        scores[task.name] = metric(output.targets, [each.get(field) for each in copied])
    for name, means in group_means(scores, groups).items():
        lacking = tuple(f"{field}/" for task, field in unfitted.items() if task in groups[name])
        scores[name] = {key: x for key, x in means.items() if not key.startswith(lacking)}
    return scores


def output_lengths(outputs: _Outputs) -> MeanLengths:
    """Returns the mean lengths over all the tasks' articles that have a reference."""
    lengths = []
    for task, output in outputs.items():
        field = task.spec.targets[0]
        for target, predicted in zip(output.targets, output.predictions, strict=True):
            if any(target[field]):
                language = target["language"]
                pair = length(predicted, language), length(target[field], language)
                lengths.append({field: pair})
    return mean_lengths(lengths)
