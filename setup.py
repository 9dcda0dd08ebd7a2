from pathlib import Path

from setuptools import find_packages, setup

CRAWL = ["protego", "scrapy>=2.19"]

setup(
    name="ringkas",
    version="0.1.0",
    description="Train, evaluate and run models that write summaries, titles and keyphrases.",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["ringkas", "ringkas.*"]),
    package_data={
        "ringkas": ["py.typed", "configs/**/*.gin", "report/templates/*", "sample/*", "text/data/*"]
    },
    entry_points={"console_scripts": ["ringkas = ringkas.cli.main:main"]},
    install_requires=[
        "dateparser",
        "defusedxml",  # openpyxl guards against XML bombs only if it is there.
        "etils[epath]",
        "filelock",
        "flax>=0.12",
        "gin-config>=0.5",
        "huggingface_hub",
        "icu4py",
        "importlib_resources",  # TFDS uses it without asking for it.
        "jax>=0.10",
        "jinja2",
        "langcodes[data]",
        "lightgbm",
        "loky",
        "lxml",
        "markupsafe",
        "matplotlib>=3.10",
        "ml_dtypes",
        "numpy",
        "openpyxl",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12",
        "platformdirs",
        "protobuf",
        "py3langid>=0.4",
        "pyarrow",
        "PySastrawi",
        "PyStemmer",
        "rapidfuzz",
        "regex",
        "rich",
        "rjieba",
        "rouge-score",
        "safetensors",
        "scipy",
        "sentencepiece",
        "seqio>=0.0.20",  # 0.0.19 brings an old protobuf and tfds-nightly.
        "stopwordsiso",
        "tensorboard",
        "tensorflow-datasets>=4.9.10",
        "tensorstore",
        "textblob",
        "threadpoolctl",
        "tokenizers",
        "tqdm",
        "trafilatura>=2",
        "w3lib",
    ],
    extras_require={
        "crawl": CRAWL,
        "cuda": ["jax[cuda12]"],
        "tpu": ["jax[tpu]"],
        # torch and transformers are oracles for the tests and peers for the benchmarks.
        "dev": [
            *CRAWL,
            "hypothesis",
            "import-linter",
            "markdown-it-py",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "torch==2.13.0",
            "transformers>=5",
        ],
    },
)
