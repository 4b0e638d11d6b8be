"""Runs one component of the pipeline, in the way that LocalDagRunner runs each."""

import logging

from tfx.dsl.compiler import compiler, constants
from tfx.orchestration.local import runner_utils
from tfx.orchestration.metadata import Metadata
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import launcher, runtime_parameter_utils

from pipeline.definition import build_pipeline
from pipeline.errors import DinflowError
from pipeline.registry import lineage
from pipeline.registry.start import Start
from pipeline.registry.versions import Version
from pipeline.report.outcome import Outcome, read_outcome
from pipeline.runners.kubeflow.run_record import RunRecord, log_file, unfinished_runs

log = logging.getLogger(__name__)


def launch(record: RunRecord, name: str, live: Version | None) -> Outcome | None:
    """Returns the run's outcome after the last component. The caller holds the lock."""
    config = record.config
    pipeline = build_pipeline(
        config, Start(record.files, record.refused_days, live, record.started)
    )
    names = [component.id for component in pipeline.components]
    if name not in names:
        raise DinflowError(f"This image's pipeline has no {name}. Compile with the same dinflow.")
    if name == names[0]:
        lineage.prune_artifacts(config, unfinished_runs(config))
    _launch_node(pipeline, name, record.run_id)
    steps = lineage.run_steps(config, record.run_id)
    # The launcher returns normally when a component could not find its inputs.
    if name not in steps:
        raise DinflowError(f"{name} did not run. See the log {log_file(config, record.run_id)}.")
    log.info("%s: %s", name, "reused" if steps[name].cached else f"{steps[name].seconds:.1f} s")
    if name != names[-1]:
        return None
    outcome = read_outcome(steps[name].outputs["report"], lineage.seconds(steps))
    lineage.prune_artifacts(config, unfinished_runs(config))
    return outcome


def _launch_node(pipeline: Pipeline, name: str, run_id: str) -> None:
    compiled = compiler.Compiler().compile(pipeline)
    runtime_parameter_utils.substitute_runtime_parameter(
        compiled, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    )
    deployment = runner_utils.extract_local_deployment_config(compiled)
    [node] = [n.pipeline_node for n in compiled.nodes if n.pipeline_node.node_info.id == name]
    launcher.Launcher(
        pipeline_node=node,
        mlmd_connection=Metadata(pipeline.metadata_connection_config),
        pipeline_info=compiled.pipeline_info,
        pipeline_runtime_spec=compiled.runtime_spec,
        executor_spec=runner_utils.extract_executor_spec(deployment, name),
        custom_driver_spec=runner_utils.extract_custom_driver_spec(deployment, name),
    ).launch()
