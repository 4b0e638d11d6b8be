"""Stops a command at a chosen point."""

import signal
import subprocess
import sys
import time

import psutil


def stop(arguments, until, how=signal.SIGKILL):
    """Signals once `until(process)` returns. Gives the exit status, and what was printed since."""
    with subprocess.Popen(
        [sys.executable, "-m", "pipeline.cli", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job would otherwise pass on its habit of ignoring Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            until(process)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(how)
            printed = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert not psutil.wait_procs(children, timeout=5)[1]
    return process.returncode, printed


def printing(start):
    def until(process):
        assert any(line.startswith(start) for line in process.stderr), f"no line starts {start}"

    return until


def loading(library):
    def until(process):
        while not any(library in each.path for each in psutil.Process(process.pid).memory_maps()):
            assert process.poll() is None, f"{library} was never loaded"

    return until


def stop_a_run(config_file, after, wait, how=signal.SIGKILL):
    """Once a progress line starts with `after`, and `wait` (seconds, or a path) is over."""

    def until(run):
        printing(after)(run)
        if isinstance(wait, float | int):
            time.sleep(wait)
        else:
            while not wait.exists():
                assert run.poll() is None, f"{wait} never appeared"

    return stop(["run", config_file], until, how)
