import os
import subprocess
import sys

import pytest
from loky import cpu_count

WHERE_PROGRAMS_GO = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
from ringkas.cli.process import tune_process
tune_process()
import jax
print(jax.config.jax_compilation_cache_dir)
"""


@pytest.mark.skipif(sys.platform != "linux" or cpu_count() < 2, reason="It pins cores.")
def test_jobs_share_compiled_programs_only_with_as_many_cores(tmp_path):
    def folder(cores):
        env = os.environ | {"RINGKAS_CACHE": str(tmp_path)}
        env.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [sys.executable, "-c", WHERE_PROGRAMS_GO, str(cores)]
        return subprocess.check_output(command, env=env, text=True)

    assert folder(1) == folder(1) != folder(2)
