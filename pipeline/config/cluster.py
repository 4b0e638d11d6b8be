"""The `storage` and `cluster` sections. They name Secrets, and hold no password."""

from typing import Annotated

from pydantic import Field

from pipeline.config.operations import Beam
from pipeline.config.values import Section

PASSWORD_VARIABLE = "DINFLOW_METADATA_PASSWORD"
ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]


class Database(Section):
    """A MySQL or MariaDB server. The password comes from DINFLOW_METADATA_PASSWORD."""

    host: str = Field(pattern=r"^[\w.:-]+$")
    """The server's name or address."""
    port: int = Field(3306, ge=1, le=65535)
    """Its port."""
    database: str = Field("dinflow", pattern=r"^\w+$")
    """The database. Pipelines with different names can share one."""
    user: str = "dinflow"
    """The account."""


class Storage(Section):
    """Where TFX keeps its work. Served versions and reports always stay in `workdir`."""

    artifacts: str | None = Field(None, pattern=r"^\w+://.+")
    """A URL, such as `gs://bucket/dinflow`, for Beam workers that cannot see `workdir`."""
    metadata: Database | None = None
    """The metadata store. By default, a SQLite file in `workdir`."""


class Resources(Section):
    """What one task's pod asks for."""

    cpu: str | None = Field(None, pattern=r"^(\d+m|\d+(\.\d+)?)$")
    """Cores requested, such as 4 or 500m."""
    memory: str | None = Field(None, pattern=r"^\d+[MGT]i?$")
    """Memory requested, and its limit, such as 16Gi."""


class SecretKey(Section):
    """One value of a Kubernetes Secret."""

    name: ObjectName
    """The Secret."""
    key: str = "password"
    """The key in it."""


class Cluster(Section):
    """How the pipeline runs on Kubeflow. Other commands ignore this section."""

    volume: ObjectName = "dinflow"
    """The PersistentVolumeClaim that every task mounts."""
    mount: str = Field("/data", pattern=r"^/.")
    """Where it is mounted. It takes the place of the config file's folder."""
    storage: Storage | None = None
    """Replaces `storage` on the cluster."""
    beam: Beam | None = None
    """Replaces `beam` on the cluster."""
    metadata_secret: SecretKey = SecretKey(name="dinflow-metadata")
    """Holds the password of the metadata database. By default, `dinflow-metadata`."""
    secrets: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], SecretKey] = Field({})
    """Environment variables to fill from Secrets, such as an object store's keys."""
    pull_secrets: list[ObjectName] = Field([])
    """Secrets for pulling the image."""
    resources: Resources = Resources()
    """For each component. By default, 2 cores and 8Gi."""
    components: dict[str, Resources] = Field({})
    """For single components, as in `Trainer: {memory: 32Gi}`."""
    gpus: int | None = Field(None, ge=0)
    """GPUs for the Trainer and the Tuner. By default `training.gpus`, or 0 on the cpu."""
    gpu_resource: str = "nvidia.com/gpu"
    """Kubernetes' name for a GPU."""
