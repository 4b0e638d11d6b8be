"""From a config to its store, and to what the service must know."""

from pipeline.config import Config
from pipeline.ingestion.profiles import events_kept
from serving.service.settings import Settings
from serving.store.base import Bounds, Store
from serving.store.redis import RedisStore
from serving.store.sqlite import SqliteStore


def open_store(config: Config) -> Store:
    bounds = Bounds(events_kept(config), config.online.idle)
    if config.online.store:
        return RedisStore(config.online.store, config.name, bounds)
    return SqliteStore(config.pipeline_dir / "store", config.name, bounds)


def service_settings(config: Config) -> Settings:
    return Settings(
        model=config.name,
        forgotten=config.forgotten_file,
        event_fields=tuple(config.event_fields),
        user_features=tuple(config.features_of("user")),
        context_features=tuple(config.features_of("context")),
        item_features=tuple(config.features_of("item")),
        vectors=tuple(config.vectors),
        objectives=tuple(label.name for label in config.labels),
        has_behaviors=config.data.behaviors is not None,
        anonymous=frozenset(user.lower() for user in config.data.anonymous),
        journal=config.journal_dir if config.online.log else None,
    )
