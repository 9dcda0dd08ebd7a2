import os
from pathlib import Path

from setuptools import find_packages, setup

# An upper bound marks a library whose next major version drops, or is likely to drop, what we use.
# Run `make check-install` before you raise one: the dev extra hides such breaks.

# Enough to tag, to serve and to run CTranslate2 exports.
SMALL = [
    "ctranslate2>=4.9.5,<5",  # We seed its sampler again for each article.
    "dateparser",
    "defusedxml",  # openpyxl guards against XML bombs only if it is there.
    "etils[epath]",
    "fastapi",
    "filelock",
    "huggingface_hub>=2,<3",  # Each major version has changed its HTTP errors.
    "icu4py",
    "jmespath",
    "langcodes",
    "lightgbm>=4,<5",  # Stored taggers hold its models.
    "loky",
    "lxml",
    "markdown-it-py",
    "numpy",
    "openpyxl",
    "platformdirs",
    "prometheus-client",
    "py3langid>=0.4",
    "pydantic>=2,<3",
    "pymorphy3[fast]>=2,<3",  # Stored taggers hold hashes of its lemmas.
    "PySastrawi",
    "PyStemmer",
    "PyYAML",
    "regex",
    "rjieba",
    "rouge-score",
    "scipy",
    "sentencepiece>=0.2,<1",
    "starlette>=1.6",  # The first with a limit on request bodies.
    "stopwordsiso",
    "textblob",
    "threadpoolctl",
    "tokenizers>=0.22,<1",  # 1.0 has no `Tokenizer.encode` or `token_to_id`.
    "tqdm",
    "uvicorn<1",  # We extend its HTTP protocol, to time clients out.
]
# All the rest, but for making and evaluating tasks.
JAX = [
    "flax>=0.12,<1",  # The networks use Linen, its older interface.
    "ftfy",
    "gin-config>=0.5,<0.6",  # We use some of its private names.
    "jax>=0.10,<1",
    "jinja2",
    "langcodes[data]",
    "markupsafe",
    "matplotlib>=3.10",
    "ml_dtypes",
    "optax>=0.2.6",
    "orbax-checkpoint>=0.12,<1",  # We use its v0 interface.
    "protobuf",
    "pyarrow",
    "rapidfuzz",
    "rich",
    "safetensors<1",
    "tensorboard",
    "tensorstore",
    "trafilatura>=2,<3",
    "w3lib",
]
TENSORFLOW = [
    "importlib_resources",  # TFDS uses it without asking for it.
    "seqio>=0.0.20,<1",  # 0.0.19 brings an old protobuf and tfds-nightly.
    "tensorflow-datasets>=4.9.10,<5",
]
# An extra can only add packages, and a plain install must bring everything.
INSTALLS = {
    "small": SMALL,
    "no-tensorflow": [*SMALL, *JAX, "gcsfs"],  # It opens buckets in TensorFlow's place.
    "full": SMALL + JAX + TENSORFLOW,
}
INSTALL = os.environ.get("RINGKAS_INSTALL", "").lower() or "full"
if INSTALL not in INSTALLS:
    raise SystemExit(f"RINGKAS_INSTALL must be one of {', '.join(INSTALLS)}, not {INSTALL!r}.")
CRAWL = ["protego", "scrapy>=2.19,<3"]

setup(
    name="ringkas",
    version="0.2.0",
    description="Train, evaluate and run models that write summaries, titles and keyphrases.",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["ringkas", "ringkas.*"]),
    package_data={
        "ringkas": [
            "py.typed",
            "configs/**/*.gin",
            "report/templates/*",
            "sample/*",
            "serve/page/*",
            "text/data/*",
        ]
    },
    entry_points={"console_scripts": ["ringkas = ringkas.cli.main:main"]},
    install_requires=INSTALLS[INSTALL],
    extras_require={
        "crawl": CRAWL,
        "cuda": ["jax[cuda12]"],
        "cuda13": ["jax[cuda13]"],
        "tpu": ["jax[tpu]"],
        # torch and transformers are the tests' oracles and the benchmarks' peers.
        "dev": [
            *CRAWL,
            "httpx",
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",  # It drives the system's Chromium, and downloads no browser.
            "pytest",
            "pytest-xdist",
            "ruff",
            "schemathesis",
            "torch==2.13.0",
            "transformers>=5",
        ],
    },
)
