"""What the process behind `tests.forks` imports. It must start no thread and open no device."""

import gc
import importlib
import pkgutil

gc.disable()  # Imports leave no garbage to find.

for name in ("ringkas.jobs", "ringkas.report", "ringkas.corpus", "ringkas.extract"):
    package = importlib.import_module(name)
    for module in pkgutil.walk_packages(package.__path__, f"{name}."):
        importlib.import_module(module.name)

for name in ("pytest", "tests.faults", "tests.forks", "pyarrow.parquet", "lightgbm"):
    importlib.import_module(name)

gc.freeze()  # Or each fork would copy every page when it first collects.
