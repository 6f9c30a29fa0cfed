"""One refit or scrub, in a process of its own: it cannot delay a slice, and its memory goes when it ends."""

import os
import sys

from app.services.children import run_as_child
from app.services.deployment import Deployment
from app.services.erasure import scrub
from app.services.scheduling import due_task
from app.services.training import run_refit
from app.store.sql import jobs
from app.telemetry import log

NICENESS = 10


def run_task(deployment: Deployment, watching_since: int) -> None:
    lease = deployment.lease("refit")
    if not lease.acquire():
        return
    with lease.kept():
        task = due_task(deployment, watching_since)  # another worker may have done it meanwhile
        if task == "fail_orphans":
            with deployment.database.writing() as connection:
                lease.confirm(connection)
                jobs.fail_running_jobs(connection, deployment.now())
        elif task == "scrub":
            scrub(deployment, lease)
            log.info("scrubbed")
        elif task is not None:
            job = run_refit(deployment, lease, task)
            ending = {"state": job.state, "snapshot": job.snapshot_id, "detail": job.detail}
            log.info("refitted", trigger=job.trigger, **ending)


def refit(deployment: Deployment) -> None:
    os.nice(NICENESS)
    run_task(deployment, int(sys.argv[1]))


if __name__ == "__main__":
    run_as_child(refit)
