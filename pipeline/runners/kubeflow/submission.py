"""Hands a compiled spec to a Kubeflow Pipelines server, to run once or on a schedule."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import kfp
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from pipeline.errors import ConfigError, DinflowError


def kubeflow_cron(schedule: str) -> str:
    """Kubeflow's first field is seconds, so it would run crontab's `0 3 * * *` every hour."""
    fields = schedule.split()
    if len(fields) not in (5, 6) or not all(re.fullmatch(r"[\w*/,?-]+", f) for f in fields):
        raise ConfigError(f"--cron is {schedule!r}: expected five fields, such as '0 3 * * *'.")
    return " ".join(["0", *fields][-6:])


@dataclass(frozen=True)
class Server:
    host: str
    namespace: str | None = None
    service_account: str | None = None
    token: str | None = field(default=None, repr=False)

    def run_once(self, name: str, spec: Path, accept_changes: bool) -> str:
        """Returns the run's id."""
        with self._experiment(name) as (client, experiment_id):
            return client.run_pipeline(
                experiment_id,
                name,
                str(spec),
                params={"accept_changes": accept_changes},
                service_account=self.service_account,
            ).run_id

    def schedule(self, name: str, spec: Path, cron: str) -> str:
        """Returns the schedule's id. Earlier ones are disabled, or two configs would take turns."""
        with self._experiment(name) as (client, experiment_id):
            earlier = list(_enabled_schedules(client, experiment_id, name))
            created = client.create_recurring_run(
                experiment_id,
                name,
                cron_expression=cron,
                max_concurrency=1,
                no_catchup=True,
                pipeline_package_path=str(spec),
                service_account=self.service_account,
            )
            for schedule_id in earlier:
                client.disable_recurring_run(schedule_id)
            return created.recurring_run_id

    @contextmanager
    def _experiment(self, name: str) -> Iterator[tuple[kfp.Client, str]]:
        try:
            client = kfp.Client(self.host, existing_token=self.token)
            yield client, client.create_experiment(name, namespace=self.namespace).experiment_id
        except ApiException as error:
            advice = " Check KUBEFLOW_TOKEN and --namespace." if error.status in (401, 403) else ""
            raise DinflowError(
                f"Kubeflow at {self.host} answered {error.status}: {_message(error)}{advice}"
            ) from None
        except TimeoutError:  # kfp's word for a health check that was answered with errors
            raise DinflowError(
                f"{self.host} refused Kubeflow's health check. Check the URL and KUBEFLOW_TOKEN."
            ) from None
        except HTTPError as error:
            raise DinflowError(
                f"Kubeflow does not answer at {self.host}: {getattr(error, 'reason', error)}"
            ) from None


def _enabled_schedules(client: kfp.Client, experiment_id: str, name: str) -> Iterator[str]:
    token = ""
    while True:
        page = client.list_recurring_runs(token, page_size=100, experiment_id=experiment_id)
        for each in page.recurring_runs or []:
            if each.display_name == name and each.status == "ENABLED":
                yield each.recurring_run_id
        if not (token := page.next_page_token):
            return


def _message(error: ApiException) -> str:
    try:
        return json.loads(error.body)["message"]
    except (TypeError, ValueError, KeyError):
        return error.reason
