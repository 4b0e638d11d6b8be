"""`dinflow versions` and `dinflow rollback`."""

from typing import TYPE_CHECKING, Any

from rich.table import Table

from pipeline.cli.options import AsJson, ConfigFile, figure, print_json, readable_time
from pipeline.cli.terminal import result_console
from pipeline.config import load_config

if TYPE_CHECKING:
    from pipeline.components.versions import Version


def versions(config_file: ConfigFile, as_json: AsJson = False) -> None:
    """List the pushed versions, with their data, config and test metrics."""
    from pipeline.components.versions import all_versions, live_version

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
    state = "live" if is_live else "rolled back" if version.rolled_back else "kept"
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


def rollback(config_file: ConfigFile) -> None:
    """Make the previous version live. A running server follows within seconds."""
    from pipeline.components.versions import roll_back

    retired, live = roll_back(load_config(config_file))
    result_console.print(
        f"Version {live.number} is live. Version {retired.number} is kept in {retired.folder}."
    )
