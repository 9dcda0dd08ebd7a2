"""`ringkas predict`."""

import argparse
import functools
from collections.abc import Sequence

from ringkas.cli.decoding_flags import add_decoding_flags, decoding_changes
from ringkas.cli.generators import add_hardware_flags, open_generator, open_model
from ringkas.cli.model_files import protect_models
from ringkas.cli.predictions import checked_articles, write_predictions
from ringkas.cli.reading_flags import OneFile, add_reading_flags, reading_options
from ringkas.corpus import check_output, read_tags
from ringkas.corpus.leaks import without_leaks
from ringkas.errors import UserError


def run(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    add = parser.add_argument
    add("run", help="a run folder, one checkpoint_<step> in it, or a CTranslate2 export")
    add("articles", help="a file of articles, or - for standard input")
    add("--fields", help="such as summary,title (default: all that the run learned)")
    add(
        "--keyphrases-from",
        metavar="RUN",
        help="another run or a saved tagger, whose keyphrases the run reads",
    )
    add(
        "--tags",
        action=OneFile,
        metavar="FILE",
        help="the only keyphrases that may be written, one on each line",
    )
    add("--language", metavar="CODE", help="for articles that name none (default: detect it)")
    add("--keep-leaks", action="store_true", help="also read a body's own tag list and headline")
    add_hardware_flags(parser)
    add("--output", metavar="FILE", help="JSON Lines (default: standard output)")
    add_decoding_flags(parser)
    add_reading_flags(parser)
    flags = parser.parse_args(argv)
    check_output(flags.output, flags.articles, flags.tags)
    protect_models(flags.output, flags.run, flags.keyphrases_from)
    model = open_model(flags.run)
    decoding = decoding_changes(flags, model.spec.own_fields)
    reading = reading_options(flags) | {"fields": model.spec.own_fields}
    articles = checked_articles(flags.articles, language=flags.language, **reading)
    if not flags.keep_leaks:
        articles = without_leaks(articles)
    tags = None if flags.tags is None else read_tags(flags.tags)
    fields = flags.fields and flags.fields.lower().replace(",", " ").split()
    if tags and fields and "keyphrases" not in fields and not flags.keyphrases_from:
        raise UserError("--tags applies to keyphrases. Add them to --fields.")

    predictor = open_generator(
        model, flags, decoding=decoding, keyphrases_from=flags.keyphrases_from, tags=tags
    )
    if flags.top and not any(map(model.vocabulary.is_list, predictor.checked_fields(fields))):
        raise UserError("--top applies to keyphrases, and none are written. See --alternatives.")
    details = {name: getattr(flags, name) for name in ("scores", "check", "grounded")}
    predict = functools.partial(predictor.predict, fields=fields, **details)
    write_predictions(predict, articles, flags.output)
