"""The tasks' entry points. kfp copies their source into the spec, so each imports for itself.

The work is done by a `dinflow` command, which gives a task that command's messages and status.
"""

from kfp.dsl import HTML, Metrics, Output


def start(settings: str, run_id: str, accept_changes: bool) -> None:
    import subprocess
    import sys

    command = [sys.executable, "-m", "pipeline.cli", "kubeflow", "start", settings, run_id]
    if status := subprocess.call(command + ["--accept-changes"] * accept_changes):
        sys.exit(status)


def component(records: str, run_id: str, name: str) -> None:
    import subprocess
    import sys

    command = [sys.executable, "-m", "pipeline.cli", "kubeflow", "step", records, run_id, name]
    if status := subprocess.call(command):
        sys.exit(status)


def results(records: str, run_id: str, metrics: Output[Metrics], report: Output[HTML]) -> None:
    from pipeline.runners.kubeflow.results import figures, final_outcome, page

    outcome = final_outcome(records, run_id)
    for name, value in figures(outcome).items():
        metrics.log_metric(name, value)
    with open(report.path, "wb") as file:
        file.write(page(outcome))


def verdict(records: str, run_id: str) -> None:
    """A task of its own, because Kubeflow may drop the artifacts of a task that fails."""
    import sys

    from pipeline.errors import GateRefusal
    from pipeline.runners.kubeflow.results import final_outcome, headline

    outcome = final_outcome(records, run_id)
    print(headline(outcome))
    if outcome.needs_attention:
        sys.exit(GateRefusal.exit_status)
