"""`dinflow fill`, `replay`, `arms` and `forget`: the store, and the service's log."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from pipeline.cli.options import AsJson, ConfigFile, figure, logged, print_json, readable_time
from pipeline.cli.terminal import progress_console, result_console
from pipeline.config import load_config
from pipeline.errors import ConfigError, GateRefusal

if TYPE_CHECKING:
    from pipeline.online.arms import Arms

_TITLES = {"same_moment_gauc": "same-moment GAUC", "logloss": "log loss"}


def fill(config_file: ConfigFile) -> None:
    """Bring the history store up to date with the logs and the user table."""
    config = load_config(config_file)
    with logged(config, "fill"):
        from pipeline.online import filling
        from pipeline.online.settings import open_store

        filling.fill(config, open_store(config))
    progress_console.print("The store is filled.")


def replay(
    config_file: ConfigFile,
    days: Annotated[int, typer.Option(min=1, help="How many of the log's last days.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Score the service's log again offline, and report any score that differs."""
    config = load_config(config_file)
    with logged(config, "replay"):
        from pipeline.online import replay as replaying

        result = replaying.replay(config, days)
    if as_json:
        print_json(result.model_dump())
    else:
        result_console.print(f"{result.differing:,} of {result.compared:,} scores differ.")
        for reason, count in result.left_out.items():
            result_console.print(f"Left out {count:,}: {reason}.")
        for each in result.largest:
            result_console.print(
                f"{readable_time(each.time)} UTC, version {each.version}, request {each.request}, "
                f"item {each.item!a}: served {each.served:.5f}, offline {each.offline:.5f}"
            )
    if result.differing:
        raise GateRefusal(
            "Those requests had other histories or features than training gives them. Post events "
            "sooner, set data.history_delay to how late they come, or run `dinflow fill`."
        )


def arms(
    config_file: ConfigFile,
    version: Annotated[
        int | None, typer.Option(help="The version tried. By default, the highest.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare a version on trial with the live one, from the service's log."""
    config = load_config(config_file)
    with logged(config, "arms"):
        from pipeline.online.arms import compare_arms

        compared = compare_arms(config, version)
    if as_json:
        print_json(compared.model_dump())
    else:
        print_arms(compared)


def print_arms(compared: "Arms") -> None:
    for arm, count in compared.impressions.items():
        if count:
            result_console.print(f"{arm}: {count:,} impressions of {compared.users[arm]:,} users")
    table = Table("", "Live", f"Version {compared.trial}", "Change", box=None)
    rows = {f"{name} rate": each for name, each in compared.rates.items()}
    rows |= {f"{_TITLES[name]}, in the shadow": each for name, each in compared.shadow.items()}
    for title, each in rows.items():
        change = f"{each.change}{' (noise)' * each.change.is_noise}" if each.change else "n/a"
        table.add_row(title, figure(each.live), figure(each.trial), change)
    result_console.print("", table, "", "Intervals are 95%, over users.", sep="\n")


def forget(
    config_file: ConfigFile,
    users: Annotated[
        list[str], typer.Argument(metavar="USER...", help="Ids, as the log has them.")
    ],
) -> None:
    """Remove users from all that dinflow keeps, and from later runs."""
    config, users = load_config(config_file), [user.strip() for user in users]
    if not all(users):
        raise ConfigError("An id is empty. Give each as the log has it.")
    with logged(config, "forget"):
        from pipeline.online import forgetting

        done = forgetting.forget(config, users)
    live = f" The live model is now version {done.live}." if done.live else ""
    result_console.print(f"Forgotten.{live} Out of dinflow's reach are:")
    for each in done.out_of_reach:
        result_console.print(f"- {each}")
