"""Commands in processes of their own that need not import JAX and TensorFlow again.

They are forked from one process that has imported both and used neither. For a test of what is
imported, or of a setting that is read on import, use `tests.commands.start`.
"""

import atexit
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from ringkas.cli.main import main
from ringkas.cli.process import quiet_libraries


def start_forked(target, *arguments):
    """Returns the process that runs `target`, with this one's environment."""
    quiet_libraries()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    inherited = dict(os.environ), gc.get_threshold()
    process = context.Process(target=_run, args=(*inherited, target, arguments))
    process.start()
    return process


def _run(environment, gc_threshold, target, arguments):
    os.environ.clear()
    os.environ.update(environment)
    gc.set_threshold(*gc_threshold)
    gc.enable()
    try:
        target(*arguments)
    finally:  # As Python ends. multiprocessing would skip the exit handlers.
        threading._shutdown()
        atexit._run_exitfuncs()


def fork(*arguments, devices=1, before="", code=None):
    """As `tests.commands.start`: a process that runs `before`, and then the command or `code`."""
    return _Command(list(map(str, arguments)), devices, f"{before}\n{code or 'sys.exit(main())'}")


class _Command:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, arguments, devices, script):
        self._folder = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        for path in self._outputs:
            path.touch()
        self._process = start_forked(_run_script, arguments, devices, script, self._outputs)
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def communicate(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("ringkas", timeout)
        return tuple(path.read_text(encoding="utf-8") for path in self._outputs)

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run_script(arguments, devices, script, outputs):
    import jax

    for stream, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), stream)
    jax.config.update("jax_num_cpu_devices", devices)
    sys.argv = ["ringkas", *arguments]
    exec(script, {"__name__": "__main__", "sys": sys, "main": main})
