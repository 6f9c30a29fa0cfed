"""The OpenAPI document: its examples, and the clients that it generates."""

import importlib
import json
import re
import subprocess
from types import SimpleNamespace

from app.settings import Settings
from tests.conftest import required
from tests.harness import DAY, START, Service, ids
from tests.processes import KEY
from tests.servers import program


def in_page_order(document):
    """Swagger UI groups operations by tag: the declared tags first, then the others as they appear."""
    operations = [
        (method, path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    tags = [tag["name"] for tag in document["tags"]] + [operation["tags"][0] for *_, operation in operations]
    return sorted(operations, key=lambda found: tags.index(found[2]["tags"][0]))


def path_example(service, parameter):
    if "examples" in parameter:
        return next(iter(parameter["examples"].values()))["value"]
    source = re.fullmatch(r"An `id` from `GET (\S+)`\.", parameter["description"])[1]
    return service.call("GET", source)["items"][0]["id"]


def run_examples(service):
    """Gives the operations that failed."""
    document, failed = service.call("GET", "/openapi.json"), {}
    for method, path, operation in in_page_order(document):
        parameters, body = operation.get("parameters", ()), None
        url = path.format(**{p["name"]: path_example(service, p) for p in parameters if p["in"] == "path"})
        query = {p["name"]: p["schema"]["default"] for p in parameters if "default" in p["schema"]}
        if "requestBody" in operation:
            name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
            (body,) = document["components"]["schemas"][name]["examples"]
        response = service.client.request(method, url, params=query, json=body)
        if not response.is_success:
            failed[operation["operationId"]] = response.status_code
        elif operation["operationId"] == "request_refit":
            service.task()
        elif operation["operationId"] == "post_events":
            assert not response.json()["rejected"]
        elif operation["operationId"] == "list_trending":
            assert ids(response.json())
    return failed


def test_the_examples_work_in_order_on_an_empty_deployment_in_the_past_and_the_future(tmp_path):
    with Service(Settings(data_dir=tmp_path / "past", clock="2020-01-01T00:00:00Z")) as service:
        assert run_examples(service) == {"roll_back": 409}  # there is only one snapshot
    with Service(Settings(data_dir=tmp_path / "future"), START + 50 * 365 * DAY) as service:
        assert run_examples(service) == {"roll_back": 409, "move_clock": 409}


def test_the_examples_work_on_the_demo(trained):
    assert run_examples(trained) == {"move_clock": 409}  # it is the real clock


def test_names_are_unique_and_no_optional_property_has_a_default(service):
    """openapi-typescript takes a property with a default for a required one."""
    document = service.call("GET", "/openapi.json")
    schemas, operations = document["components"]["schemas"], in_page_order(document)
    assert len({schema["title"] for schema in schemas.values()}) == len(schemas)
    assert len({operation["operationId"] for *_, operation in operations}) == len(operations)
    for schema in schemas.values():
        assert all("default" not in field for field in schema.get("properties", {}).values())
    assert schemas["AdHocGroup"]["required"] == ["members"]
    assert schemas["Rotation"]["properties"]["grace_seconds"]["description"].endswith("Default: `3600`.")


def test_a_generated_python_client_drives_the_service(trained, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_text(trained.client.get("/openapi.json").text)
    (tmp_path / "config.json").write_text(json.dumps({"post_hooks": []}))
    command = [required(lambda: program("openapi-python-client")), "generate", "--fail-on-warning"]
    command += ["--path=openapi.json", "--config=config.json", "--meta=none", "--output-path=generated"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    monkeypatch.syspath_prepend(tmp_path)
    generated, models = importlib.import_module("generated"), importlib.import_module("generated.models")
    api = SimpleNamespace(
        **{
            file.stem: importlib.import_module(f"generated.api.{file.parent.name}.{file.stem}")
            for file in tmp_path.glob("generated/api/*/[!_]*.py")
        }
    )
    assert len(vars(api)) == len(in_page_order(trained.app.openapi()))
    with generated.AuthenticatedClient(trained.url, KEY, httpx_args={"trust_env": False}) as client:

        def call(operation, *arguments, **options):
            return operation.sync(*arguments, client=client, **options)

        project = models.ProjectInput(title="New", goal="0.10", rewards=[models.RewardInput("early", 5)])
        assert call(api.put_project, "a/b", body=project).outcome == "created"
        assert call(api.get_project, "a/b").goal == "0.1"
        pledge = models.PledgeInput(id="new", project_id="a/b", backer_id="b1", amount="5")
        events = models.Events([models.PledgeEvent("pledge", pledge)])
        assert call(api.post_events, body=events).rejected == 0
        assert call(api.get_pledge, "new").amount == "5"
        assert call(api.get_backer, "b1").id == "b1" and call(api.get_group, "g1").members
        assert "new" in [pledge.id for pledge in call(api.export_backer_data, "b1").pledges]
        listed = call(api.recommend_to_backer, "b1", limit=3, reasons=True)
        assert [item.project_id for item in listed.items] == ids(trained.list_for("b1", limit=3))
        assert call(api.recommend_to_members, body=models.AdHocGroup(["b1", "b2"])).members.total == 2
        assert call(api.list_snapshots).active == listed.snapshot
        assert call(api.get_overview).open_projects > 0 and call(api.search_campaigns).items
        assert call(api.get_project, "unknown").detail == "no project has this id"
