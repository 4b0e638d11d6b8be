"""The Beam options of every stage that runs on Beam."""

from pipeline.config import Config

# Beam's own default tries to download Prism, so online and offline machines would differ.
IN_PROCESS_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
# Unless one of these is set, TFX packages itself for the workers before each Beam stage.
_DEPENDENCY_FLAGS = {
    "--extra_package",
    "--extra_packages",
    "--requirements_file",
    "--sdk_container_image",
    "--setup_file",
    "--worker_harness_container_image",
}


def beam_args(config: Config) -> list[str]:
    args = list(config.beam.args)
    flags = {arg.partition("=")[0] for arg in args}
    if "--runner" not in flags:
        args.append(f"--runner={IN_PROCESS_RUNNER}")
    if not flags & _DEPENDENCY_FLAGS:
        # Workers need an environment that already holds dinflow, so the name is never pulled
        # in process or in LOOPBACK mode; on a cluster, beam.args names the real image.
        args.append("--sdk_container_image=localhost/dinflow")
    return args
