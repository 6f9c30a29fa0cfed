from prometheus_client.parser import text_string_to_metric_families

from app.api.traffic import STEP_SECONDS, Traffic


def test_metrics_count_by_route_template_and_show_the_worker(trained):
    for backer in ("b1", "b2", "a-stranger"):
        trained.list_for(backer)
    trained.client.get("/v1/no/such/route")
    trained.now += 7
    text = trained.client.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"crowdrec_{name}" and labels.items() <= s.labels.items()
        )

    assert value("request_seconds_count", route="/v1/backers/{backer_id}/recommendations", status="200") == 3
    assert (value("lists_total", fallback="true"), value("lists_total", fallback="false")) == (1, 2)
    assert (
        value("worker_heartbeat_age_seconds")
        == value("status_lag_seconds")
        == value("snapshot_age_seconds")
        == 7
    )
    assert "stranger" not in text and "such" not in text


def test_the_overview_of_an_empty_deployment_says_what_is_missing(service):
    overview = service.get("overview")
    assert (overview["snapshot"], overview["status_lag_seconds"], overview["redis"]) == (None, None, "unset")
    assert overview["worker"]["heartbeat_age_seconds"] is None


def test_recent_traffic_has_quantiles_and_quiet_steps():
    traffic = Traffic()
    for seconds, status in [(0.0015, 200)] * 98 + [(0.3, 503)] * 2:
        traffic.count_request("GET", "/", status, seconds, 1000.0)
    *_, busy, quiet = traffic.recent(1000.0 + 2 * STEP_SECONDS)
    assert (busy.start, busy.requests, busy.errors, quiet.requests, quiet.p50) == (1000, 100, 2, 0, None)
    assert 0.001 < busy.p50 <= 0.002 and 0.2 < busy.p99 <= 0.5


def test_campaigns_are_found_by_any_case_of_their_words(service):
    service.put("projects", "a", title="Écran Géant", category="Film")
    service.put("projects", "b", title="100% écran", state="failed")
    service.put("projects", "c", title="100% wool")
    service.pledge("x", "c")
    service.slice()

    def found(**query):
        return [item["id"] for item in service.get("projects", **query)["items"]]

    assert (found(q="éCRAN film"), found(q="%"), found(), found(offset=1)) == (
        ["a"],
        ["c"],
        ["c", "a"],
        ["a"],
    )
    looked_up = service.post("projects", "lookup", project_ids=["b", "nothing", "c"])["items"]
    assert [(item["id"], item["status"] and item["status"]["backers"]) for item in looked_up] == [
        ("b", None),
        ("c", 1),
    ]
