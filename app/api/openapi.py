"""The OpenAPI document: FastAPI's own, with the key and the errors that each operation can give."""

import json
from typing import Any

from app.api.dependencies import SECURITY_SCHEME
from app.api.middleware import GUARDED
from app.api.problems import MEDIA_TYPE, Problem
from app.api.routing import MAX_BODY_BYTES
from app.services.access import GRANTS

SCOPE = "x-scope"

DESCRIPTION = """\
Tells a crowdfunding platform which open campaigns to show a backer or a group of backers.

Press **Authorize** and paste your key. Errors are RFC 9457 problem documents. Ids are opaque text:
percent-encode them in a URL. Amounts are exact decimals, and a time with no offset is UTC.

A *snapshot* is a set of trained models, and a *refit* is the training run that makes one. A campaign's
*status* is its live funding and momentum, which the worker updates in numbered *slices*, one each second by
default. A *shelf* is a stored set of list options and rules, for one place on a page.

The examples work from the top down, and **they write**: try them on `crowdrec serve --demo`.
"""

_ERRORS = {
    "400": "The request is not well-formed.",
    "401": "The key is missing, unknown or expired.",
    "403": "The key's scope does not include this route.",
    "404": "Nothing has this id.",
    "408": "The body came too slowly.",
    "409": "The current state does not allow it.",
    "413": f"The body has more than {MAX_BODY_BYTES:,} bytes.",
    "422": "A value breaks a rule, which `detail` names.",
    "503": "Starting, overloaded, or cut off from the database. Try again after `Retry-After` seconds.",
}


def _statuses(operation: dict[str, Any]) -> set[str]:
    statuses = _ERRORS.keys() & set(operation["responses"])
    if SCOPE in operation:
        statuses |= {"401", "503"} | ({"403"} if operation[SCOPE] != "read" else set())
    if "requestBody" in operation:
        statuses |= {"400", "408", "413", "422"}
    for parameter in operation.get("parameters", ()):
        statuses |= {"400", "404"} if parameter["in"] == "path" else {"400"}
    return statuses


def _add_scope(operation: dict[str, Any]) -> None:
    """A guarded route that names no scope takes any key."""
    security = operation.setdefault("security", [{SECURITY_SCHEME: []}])
    named = [scope for schemes in security for scope in schemes.get(SECURITY_SCHEME, ())]
    operation[SCOPE] = scope = next(scope for scope, grants in GRANTS.items() if grants.issuperset(named))
    operation["description"] = f"{operation.get('description', '')}\n\nNeeds the `{scope}` scope.".strip()


def _tidy_schema(name: str, schema: dict[str, Any]) -> None:
    # Generators name a class by its title, which a model's input and output schemas share.
    schema["title"] = name.replace("-", "")
    for key, field in schema.get("properties", {}).items():
        if key not in schema.get("required", ()) and '"date-time"' in json.dumps(field):
            for example in schema.get("examples", ()):
                example.pop(key, None)  # any date would pass, or be in a manual clock's future
        if "default" in field:  # some generators take such a property for a required one
            default = json.dumps(field.pop("default"))
            field["description"] = f"{field.get('description', '')} Default: `{default}`.".strip()


def complete(document: dict[str, Any]) -> dict[str, Any]:
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema(mode="serialization")
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    for name, schema in schemas.items():
        _tidy_schema(name, schema)
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith(GUARDED):
                _add_scope(operation)
            for status in sorted(_statuses(operation)):
                operation["responses"][status] = {"description": _ERRORS[status], "content": content}
    return document
