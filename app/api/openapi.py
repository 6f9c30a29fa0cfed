"""The OpenAPI document: FastAPI's own, with the key and the errors that each operation can give."""

from typing import Any

from app.api.problems import MEDIA_TYPE, Problem
from app.api.routing import MAX_BODY_BYTES, SCOPE

DESCRIPTION = """\
Tells a crowdfunding platform which open campaigns to show a backer or a group of backers.

Press **Authorize** and paste your key. Errors are RFC 9457 problem documents. Ids are opaque text:
percent-encode them in a URL. Amounts are exact decimals, and a time with no offset is UTC.
"""

_ERRORS = {
    "400": "The request is not well-formed.",
    "401": "The key is missing, unknown or expired.",
    "403": "The key's scope is too weak.",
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


def complete(document: dict[str, Any]) -> None:
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"]["Problem"] = Problem.model_json_schema(mode="serialization")
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operations in document["paths"].values():
        for operation in operations.values():
            for status in sorted(_statuses(operation)):
                operation["responses"][status] = {"description": _ERRORS[status], "content": content}
            if SCOPE in operation:
                operation["security"] = [{"key": []}]
                needs = f"Needs the `{operation[SCOPE]}` scope."
                operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
