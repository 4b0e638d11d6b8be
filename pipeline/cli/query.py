"""`dinflow query`: ranks a request file's candidates on a running server."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

from pipeline.cli.options import AsJson, print_json, readable_time
from pipeline.cli.terminal import framework_logs, result_console
from pipeline.errors import ConfigError, DataError, DinflowError
from serving.addresses import DEFAULT_PORT, LOOPBACK, is_target
from serving.errors import BadRequest, ModelNotFound, ServingError
from serving.protos_only import protos_only

if TYPE_CHECKING:
    from serving.ranking import ExplainedItem, Explanation, Ranking

_WEIGHTS_SHOWN = 5


def _tls_option(description: str) -> Any:
    return typer.Option(help=description, rich_help_panel="TLS")


def query(
    request_path: Annotated[
        Path, typer.Argument(metavar="REQUEST.json", help="A user, a history and candidates.")
    ],
    model: Annotated[str, typer.Option(help="The `name` in the pipeline's config.")],
    target: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The server's gRPC address.")
    ] = f"{LOOPBACK}:{DEFAULT_PORT}",
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the attention on each event or session.")
    ] = False,
    as_json: AsJson = False,
    version: Annotated[
        int | None, typer.Option(min=0, max=2**63 - 1, help="Insist on this version.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds to wait, retries included.")] = 10.0,
    tls: Annotated[bool, _tls_option("Use TLS. The options below imply it.")] = False,
    tls_ca: Annotated[Path | None, _tls_option("The authority to trust, as PEM.")] = None,
    tls_cert: Annotated[Path | None, _tls_option("The client's certificate, as PEM.")] = None,
    tls_key: Annotated[Path | None, _tls_option("The client's private key, as PEM.")] = None,
    tls_server_name: Annotated[
        str | None, _tls_option("The name in the server's certificate.")
    ] = None,
) -> None:
    """Rank candidates on a running server."""
    if not is_target(target):
        raise ConfigError(f"--target is {target!r}, but must be HOST:PORT, such as localhost:8500.")
    with framework_logs(None):
        with protos_only():
            from serving.client import RankingClient, Tls
            from serving.request import RankingRequest

        try:
            settings = (tls_ca, tls_cert, tls_key, tls_server_name)
            security = Tls(*settings) if tls or any(settings) else None
            client = RankingClient(target, model, version=version, timeout=timeout, tls=security)
        except (ValueError, OSError) as error:
            raise ConfigError(f"Cannot set up the connection: {error}.") from None
        try:
            with client:
                request = RankingRequest.from_file(request_path)
                result = client.explain(request) if explain else client.rank(request)
        except BadRequest as error:
            lines = (f"{request_path}: {_printable(line)}" for line in str(error).split("\n"))
            raise DataError("\n".join(lines)) from None
        except ModelNotFound as error:
            raise ConfigError(str(error)) from None
        except ServingError as error:
            raise DinflowError(_printable(str(error))) from None
    if as_json:
        print_json(dataclasses.asdict(result, dict_factory=_without_empty_objectives))
    else:
        print_ranking(result)


def _without_empty_objectives(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value or name != "objectives"}


def print_ranking(ranking: "Ranking | Explanation") -> None:
    """The candidates, best first, and for an explanation the largest weights of each."""
    from serving.ranking import ExplainedItem

    objectives = (Column(Text(_printable(name))) for name in ranking.ranking[0].objectives)
    first = Column("rank", justify="right"), Column("item", overflow="fold")
    table = _table(*first, "score", *objectives)
    for rank, entry in enumerate(ranking.ranking, 1):
        scores = (f"{score:.4f}" for score in (entry.score, *entry.objectives.values()))
        table.add_row(str(rank), Text(_printable(entry.item)), *scores)
    result_console.print(Text(f"Ranked by version {ranking.version}"), table)
    for entry in ranking.ranking:
        if isinstance(entry, ExplainedItem):
            _print_attention(entry)


def _print_attention(entry: "ExplainedItem") -> None:
    heading = Text.assemble("\nAttention for ", (_printable(entry.item), "bold"))
    if not entry.attention:
        result_console.print(heading + ": none, since the model used no event")
        return
    if len(entry.attention) > _WEIGHTS_SHOWN:
        heading += f": the largest {_WEIGHTS_SHOWN} of {len(entry.attention)} (--json has all)"
    names = ["weight"] if entry.attention[0].evolved_weight is None else ["weight", "evolved"]
    numbers = (Column(name, justify="right") for name in names)
    table = _table(*numbers, Column("from (UTC)", no_wrap=True), Column("events", overflow="fold"))
    for group in sorted(entry.attention, key=lambda group: -abs(group.weight))[:_WEIGHTS_SHOWN]:
        weights = (f"{w:.3f}" for w in (group.weight, group.evolved_weight) if w is not None)
        events = ", ".join(map(_event_label, group.events))
        table.add_row(*weights, _minute(group.events[0]["time"]), Text(events))
    result_console.print(heading, table)


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=None)


def _event_label(event: dict[str, Any]) -> str:
    names = sorted(event.keys() - {"time"}, key=lambda name: (name == "kind", name))
    return _printable("/".join(str(event[name] or "") for name in names))


def _minute(milliseconds: int) -> str:
    try:
        return readable_time(milliseconds)
    except (ValueError, OverflowError, OSError):
        return str(milliseconds)


def _printable(text: str) -> str:
    """Shows control codes as escapes, so that an id cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
