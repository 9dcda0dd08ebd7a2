"""Our CTranslate2 export of a trimmed run, beside plain CTranslate2 and transformers.

    python benchmarks/int8_export.py CORPUS TRIMMED_RUN --work FOLDER

The peers get the untrimmed run that `compare.py --only job` leaves in FOLDER. Train
TRIMMED_RUN alike, for 100 steps, so that both write texts of the same length.
"""

import argparse
import functools
import shutil
from pathlib import Path

import decoding
from side_by_side import apart, race, show


def export(flags):
    from ringkas.jobs import export

    shutil.rmtree(flags.work / "int8", ignore_errors=True)
    export(flags.run, flags.work / "int8", "ctranslate2")
    decoding.export(flags)
    decoding.convert(flags)


def ours(flags):
    from ringkas.eval import Predictor

    predictor = Predictor(flags.work / "int8")
    return decoding.in_rounds(flags, "int8", lambda x: [y.summary for y in predictor.predict(x)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("run", type=Path, help="of lipkey_summary")
    parser.add_argument("--work", type=Path, default=Path("runs/bench"))
    parser.set_defaults(peer_batch=16)
    flags = parser.parse_args()
    apart(export, flags)
    contenders = {
        "our export, trimmed": functools.partial(ours, flags),
        "CTranslate2, untrimmed": functools.partial(decoding.by_ctranslate2, flags, "peer", "int8"),
    }
    show("Beam 4 in int8 over the test split", "articles", race(contenders, decoding.ROUNDS))
    decoding.show_quality(flags, ["int8", "peer"])
    decoding.race_one_article(flags, [flags.work / "int8"], "float32", rounds=3)


if __name__ == "__main__":
    main()
