"""`dinflow demo`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.options import logged
from pipeline.cli.query import print_ranking
from pipeline.cli.run import print_outcome
from pipeline.cli.terminal import progress_console, result_console
from pipeline.config import load_config
from pipeline.errors import ConfigError, GateRefusal

if TYPE_CHECKING:
    from pipeline.simulator import SimulatedLog

_MARK = "# Written by `dinflow demo`.\n"


def demo(
    folder: Annotated[Path, typer.Option(help="Where to put its files.")] = Path("dinflow-demo"),
) -> None:
    """Simulate a shop's log, run the pipeline, serve the model and print a ranking."""
    from pipeline.simulator import SHOP_CONFIG, Shop, simulate

    config_file, request_file = folder / "shop.yaml", folder / "request.json"
    ours = config_file.is_file() and config_file.read_text("utf-8").startswith(_MARK)
    if not ours and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(f"{folder} holds other files. Choose another with --folder.")
    if not ours:
        folder.mkdir(parents=True, exist_ok=True)
        config_file.write_text(_MARK + SHOP_CONFIG, "utf-8")
    log = simulate(Shop())
    log.write(folder)
    request, story = _request(log)
    request_file.write_text(json.dumps(request, indent=1), "utf-8")
    progress_console.print(f"Simulated {len(log.impressions):,} impressions in {folder}")

    config = load_config(config_file)
    with logged(config, "demo"):
        from pipeline.runners import local

        outcome = local.run(config)
        print_outcome(outcome)
        if outcome.status == "rejected":
            raise GateRefusal(outcome.reason)
        from serving.client import RankingClient
        from serving.request import RankingRequest
        from serving.server import EmbeddedServer

        with (
            EmbeddedServer(config.name, config.serving_dir) as server,
            RankingClient(server.target, config.name) as client,
        ):
            ranking = client.rank(RankingRequest.model_validate(request))
    result_console.print(f"\n{story} Asked over gRPC:")
    print_ranking(ranking)
    by_id = {key: request[key] for key in ("user", "time", "candidates", "page")}
    result_console.print(
        f"\nNext: dinflow serve {shlex.quote(str(config_file))} --http-port 8501\n"
        f"Then: dinflow query {shlex.quote(str(request_file))} --model {config.name} --explain\n"
        f"Or:   curl localhost:8501/v1/rank -d {shlex.quote(json.dumps(by_id))}"
    )


def _request(log: "SimulatedLog") -> tuple[dict[str, Any], str]:
    """A visitor in the middle of the log's last visit with several clicks in one category."""
    import polars as pl

    clicks = log.impressions.filter(clicked=1).join(log.items, on="item_id", maintain_order="left")
    keen = clicks.filter(pl.col("category") == pl.col("category").shift(2).over("user_id"))
    last = keen.row(-1, named=True)
    history = clicks.filter(pl.col("timestamp") <= last["timestamp"], user_id=last["user_id"])
    alike = log.items.filter(category=last["category"])["item_id"][:2].to_list()
    others = log.items.filter(~pl.col("category").is_in(history["category"].implode()))
    request = {
        "user": last["user_id"],
        "time": last["timestamp"] + 20_000,
        "history": history.select(item="item_id", time="timestamp").to_dicts(),
        "candidates": [*others["item_id"][:4], *alike],
        "segment": log.users.filter(user_id=last["user_id"])["segment"].item(),
        "page": "home",
    }
    story = f"User {last['user_id']} is browsing the category of {' and '.join(alike)}."
    return request, story
