"""A stage's cache key covers the code that the stage runs, and leaves other stages' out."""

from pipeline.fingerprints import source_files
from tests.manual import ROOT


def test_a_stage_depends_on_all_that_it_imports_and_no_more():
    files = {str(file.relative_to(ROOT)) for file in source_files("pipeline.trainer.tuning")}
    deep = {"pipeline/trainer/layers/backend.py", "pipeline/config/values.py", "serving/memory.py"}
    assert deep | {"pipeline/evaluation/metrics.py", "pipeline/trainer/run.py"} <= files
    assert not [name for name in files if name.startswith(("pipeline/ingestion", "pipeline/cli"))]
