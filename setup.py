from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="ringkas",
    version="0.1.0",
    description="Train, evaluate and run models that write summaries, titles and keyphrases.",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["ringkas", "ringkas.*"]),
    package_data={"ringkas": ["py.typed", "configs/*/*.gin", "sample/*", "text/data/*"]},
    entry_points={"console_scripts": ["ringkas = ringkas.cli.main:main"]},
    install_requires=[
        "etils[epath]",
        "filelock",
        "flax>=0.12",
        "gin-config>=0.5",
        "huggingface_hub",
        "icu4py",
        "importlib_resources",  # TFDS uses it without asking for it.
        "jax>=0.10",
        "langcodes[data]",
        "lightgbm",
        "loky",
        "ml_dtypes",
        "numpy",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12",
        "platformdirs",
        "py3langid>=0.4",
        "PySastrawi",
        "PyStemmer",
        "rapidfuzz",
        "regex",
        "rjieba",
        "rouge-score",
        "safetensors",
        "scipy",
        "sentencepiece",
        "seqio>=0.0.20",  # 0.0.19 brings an old protobuf and tfds-nightly.
        "stopwordsiso",
        "tensorboard",
        "tensorflow-datasets>=4.9.10",
        "textblob",
        "threadpoolctl",
        "tokenizers",
        "tqdm",
    ],
    extras_require={
        # torch and transformers are oracles for the tests and peers for the benchmarks.
        "dev": [
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "ruff",
            "torch==2.13.0",
            "transformers>=5",
        ],
    },
)
