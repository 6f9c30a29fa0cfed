"""A whole integration in one file: webhooks in, lists out, conversions measured, a backer erased.

    CROWDREC_API_KEY=... python examples/integration.py http://127.0.0.1:8000

It writes records whose ids start with `example/`, and starts an experiment. So point it at the demo or a
test deployment, where no other experiment is running.
"""

import os
import sys
import time
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from urllib.parse import quote

import httpx

RUN = f"example/{token_hex(3)}"


def call(client, method, *path, **options):
    """Percent-encodes each part of the path, `/` included. Retries on 503: any write is safe to repeat."""
    url = "/v1/" + "/".join(quote(part, safe="") for part in path)
    for _ in range(10):
        response = client.request(method, url, **options)
        if response.status_code != 503:
            break
        time.sleep(float(response.headers["Retry-After"]))
    if response.is_error:
        sys.exit(f"{method} {url}: {response.json()['detail']}")
    return response.json() if response.content else None


def connect(url, key):
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60)


def backfill(site):
    deadline = (datetime.now(UTC) + timedelta(days=30)).isoformat()
    titles = {"synth": "Music", "album": "Music", "dice": "Games", "cards": "Games"}
    events = [
        {
            "type": "project",
            "data": {
                "id": f"{RUN}/{title}",
                "title": title,
                "category": kind,
                "goal": "500",
                "deadline": deadline,
            },
        }
        for title, kind in titles.items()
    ]
    for fan in range(20):
        for title in ("synth", "album") if fan % 2 else ("dice", "cards"):
            pledge = {"project_id": f"{RUN}/{title}", "backer_id": f"{RUN}/fan{fan}", "amount": "10"}
            events.append({"type": "pledge", "data": pledge | {"id": f"{RUN}/{fan}/{title}"}})
    print("Rejected events:", call(site, "POST", "events", json={"events": events})["rejected"])


def refit(admin):
    job = call(admin, "POST", "refits")
    while job["state"] in ("queued", "running"):
        time.sleep(0.5)
        job = call(admin, "GET", "refits", job["id"])
    print("Refit:", job["state"])


def show(title, listed):
    print(f"{title}:", ", ".join(f"{item['project_id']} ({item['source']})" for item in listed["items"]))


def main(url):
    admin = connect(url, os.environ["CROWDREC_API_KEY"])
    key = call(admin, "POST", "keys", json={"name": RUN, "scope": "write"})
    site, backer, synth = connect(url, key["key"]), f"{RUN}/newcomer", f"{RUN}/synth"
    backfill(site)
    refit(admin)

    # A first pledge shapes the very next list.
    call(
        site,
        "PUT",
        "pledges",
        f"{RUN}/first",
        json={"project_id": synth, "backer_id": backer, "amount": "25"},
    )
    show("Home page", call(site, "GET", "backers", backer, "recommendations", params={"limit": 3}))
    show("Project page", call(site, "GET", "projects", synth, "similar", params={"limit": 3}))
    members = [backer, f"{RUN}/fan2"]
    show("Group", call(site, "POST", "groups", "recommendations", json={"members": members, "limit": 3}))
    print("Sigma:", call(site, "GET", "projects", synth, "status")["sigma"])

    # In an A/B test, every pledge after a backer's first list counts for their arm.
    experiment = call(admin, "POST", "experiments", json={"name": RUN, "arms": {"default": 1, "trending": 1}})
    listed = call(site, "GET", "backers", backer, "recommendations")
    pledge = {
        "project_id": listed["items"][0]["project_id"],
        "backer_id": backer,
        "list_id": listed["list_id"],
    }
    call(site, "PUT", "pledges", f"{RUN}/second", json=pledge)
    arms = call(admin, "POST", "experiments", experiment["id"], "stop")["arms"]
    print("Conversions:", sum(arm["converted"] for arm in arms))

    # A backer's privacy rights: a copy of their data, and erasure.
    print("Pledges in their data:", len(call(admin, "GET", "backers", backer, "data")["pledges"]))
    call(admin, "DELETE", "backers", backer)
    show("After erasure", call(site, "GET", "backers", backer, "recommendations", params={"limit": 3}))
    call(admin, "DELETE", "keys", key["id"])


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000")
