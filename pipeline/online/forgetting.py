"""`dinflow forget`: removes users from all that dinflow keeps, and from later runs."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import orjson

from pipeline.config import Config
from pipeline.ingestion.served.sealing import sealed_dir
from pipeline.online.settings import open_store
from pipeline.records import content_key
from pipeline.registry import releases, versions
from pipeline.report.outcome import reports_dir
from pipeline.runners.lock import exclusive
from pipeline.runners.ownership import refuse_anothers_folder
from pipeline.storage import replace_file
from serving.service.journal import locked, whole_lines
from serving.store.users import read_forgotten, user_key


class Forgetting(NamedTuple):
    live: int | None  # the new number of the live model
    out_of_reach: list[str]


def forget(config: Config, users: list[str]) -> Forgetting:
    """After a failure, running it again finishes the work."""
    refuse_anothers_folder(config)
    with exclusive(config):
        keys = read_forgotten(config.forgotten_file) | {user_key(config.name, u) for u in users}
        replace_file(config.forgotten_file, "".join(f"{key}\n" for key in sorted(keys)))
        _clear_journal(config.journal_dir, set(users))
        _clear_work(config, users)
        live, unchanged = _clear_versions(config, users)
        open_store(config).forget(users)
    return Forgetting(live, [*unchanged, *_out_of_reach(config)])


def _clear_journal(folder: Path, users: set[str]) -> None:
    """The service waits meanwhile, and then drops those users' events by itself."""
    spellings = [b'"user":' + orjson.dumps(user) for user in users]
    with locked(folder, alone=True):
        for file in folder.glob("*.jsonl"):
            if any(map(file.read_bytes().__contains__, spellings)):
                lines = whole_lines(file).splitlines(keepends=True)
                kept = (line for line in lines if orjson.loads(line)["user"] not in users)
                replace_file(file, b"".join(kept).decode())


def _clear_work(config: Config, users: list[str]) -> None:
    """What a later run makes again goes whole, and a log or a page goes if it names a user."""
    import tensorflow as tf

    from pipeline.registry.lineage import artifact_root

    if tf.io.gfile.exists(artifacts := artifact_root(config)):
        tf.io.gfile.rmtree(artifacts)
    work = config.pipeline_dir
    for folder in (work / "artifacts", work / "check", sealed_dir(config), *work.glob("rank-*")):
        if folder.exists():
            shutil.rmtree(folder)
    named = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, users))})(?!\w|\.\d)")
    for file in (*work.glob("logs/*"), *reports_dir(config).glob("*.html")):
        if named.search(file.read_text("utf-8", "replace")):
            file.write_text("Emptied by `dinflow forget`.\n")


def _clear_versions(config: Config, users: list[str]) -> tuple[int | None, list[str]]:
    from pipeline.online.scrubbing import can_scrub, scrub

    clear, kept = partial(scrub, keys=list(map(content_key, users))), versions.all_versions(config)
    live = versions.live_version(config)
    again = releases.publish_again(config, clear) if live and can_scrub(live.folder) else None
    unchanged = []
    for version in kept:
        if can_scrub(version.folder):
            clear(version.folder)
        else:
            unchanged.append(f"{version.folder}, which has no training state: delete it")
    return again.number if again else None, unchanged


def _out_of_reach(config: Config) -> Iterator[str]:
    for source, path in config.source_paths.items():
        if not source.startswith("data.items"):
            yield f"{path}: runs leave the rows out, but may list a malformed one as it stands"
    yield "files that `score` and `rank` wrote, and any copies and backups"
    yield "an older version that a server has loaded, until that server restarts"
    yield "what the model's shared weights have learned, until the next run"
    if config.online.store:
        yield "the store's own files on its disk, until it next rewrites them"
