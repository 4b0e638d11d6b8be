"""`dinflow versions`, `dinflow promote` and `dinflow rollback`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from pipeline.cli.options import AsJson, ConfigFile, figure, print_json, readable_time
from pipeline.cli.terminal import result_console
from pipeline.config import load_config

if TYPE_CHECKING:
    from pipeline.registry.versions import Version

_STATES = {"servable": "kept", "staged": "staged", "rolled-back": "rolled back"}


def versions(config_file: ConfigFile, as_json: AsJson = False) -> None:
    """List the pushed versions, with their data, config and test metrics."""
    from pipeline.registry.versions import all_versions, live_version

    config = load_config(config_file)
    live = live_version(config)
    listed = [_describe(version, version == live) for version in all_versions(config)]
    if as_json:
        print_json({"live": live and live.number, "versions": listed})
        return
    if not listed:
        result_console.print(f"Nothing is pushed yet. Run `dinflow run {config_file}`.")
        return
    table = Table(
        "Version", "State", "Pushed (UTC)", "Model", "Data until", "GAUC", "Log loss", box=None
    )
    for each in listed:
        details = ["not pushed by dinflow"]
        if "test" in each:
            details = [
                readable_time(each["pushed_at"]),
                each["config"]["model"]["kind"],
                readable_time(each["data"]["last_time"]),
                figure(each["test"]["gauc"]),
                figure(each["test"]["logloss"]),
            ]
        table.add_row(str(each["version"]), each["state"], *details)
    result_console.print(table)


def _describe(version: "Version", is_live: bool) -> dict[str, Any]:
    state = "live" if is_live else _STATES[version.state]
    described = {"version": version.number, "state": state, "model_dir": str(version.folder)}
    release, manifest = version.release, version.manifest
    if not (release and manifest):
        return described
    data = release.data.model_dump(include={"impressions", "clicks", "first_time", "last_time"})
    return described | {
        "pushed_at": release.pushed_at,
        "data": data | {"fingerprint": release.data_fingerprint},
        "config": manifest.config.model_dump(mode="json"),
        "start": manifest.start,
        "reason": release.evaluation.reason,
        "test": release.evaluation.overall.candidate.model_dump(),
    }


def promote(
    config_file: ConfigFile,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="As `versions` lists it.")],
) -> None:
    """Make a staged or rolled-back version live, and let runs push again after a rollback."""
    from pipeline.registry import releases
    from pipeline.runners.ownership import refuse_anothers_folder

    config = load_config(config_file)
    refuse_anothers_folder(config)
    retired = releases.promote(config, version)
    result_console.print(f"Version {version} is live.")
    for each in retired:
        result_console.print(f"Version {each.number} is kept in {each.folder}.")


def rollback(config_file: ConfigFile) -> None:
    """Make the previous version live. A running server follows within seconds."""
    from pipeline.registry.releases import roll_back
    from pipeline.runners.ownership import refuse_anothers_folder

    config = load_config(config_file)
    refuse_anothers_folder(config)
    retired, live = roll_back(config)
    result_console.print(
        f"Version {live.number} is live. Version {retired.number} is kept in {retired.folder}.\n"
        f"Runs will stage their versions, until `dinflow promote {config_file} VERSION`."
    )
