"""Stops `dinflow run` at a chosen point."""

import signal
import subprocess
import sys
import time

import psutil


def stop_a_run(config_file, after, wait, how=signal.SIGKILL):
    """Signals once a progress line starts with `after`, and `wait` (seconds, or a path) is over.

    Returns the exit status, and what the run printed from then on.
    """
    command = [sys.executable, "-m", "pipeline.cli", "run", config_file]
    with psutil.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job would otherwise pass on its habit of ignoring Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        assert any(line.startswith(after) for line in run.stderr), f"no line starts with {after}"
        if isinstance(wait, float | int):
            time.sleep(wait)
        else:
            while not wait.exists():
                assert run.poll() is None, f"{wait} never appeared"
        children = run.children(recursive=True)
        run.send_signal(how)
        printed = run.communicate(timeout=30)[1]
    assert not psutil.wait_procs(children, timeout=5)[1]
    return run.returncode, printed
