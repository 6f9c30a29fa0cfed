"""API keys."""

from pydantic import BaseModel, Field

from app.api.routing import ADMIN, Call, PathId, new_router
from app.api.schemas.requests import example
from app.domain.values import StoredTime, Text, micros_at
from app.services import access
from app.store.sql.keys import Scope

router = new_router("Keys")


class NewKey(BaseModel):
    model_config = example(name="Home page", scope="read")

    name: Text = None
    scope: Scope = Field(description="`write` includes `read`, and `admin` both.")


class Rotation(BaseModel):
    model_config = example(grace_seconds=3600)

    grace_seconds: float = Field(3600, ge=0, le=90 * 86_400, description="How long the old key still works.")


class Key(BaseModel):
    id: str
    name: str | None
    scope: Scope
    created_at: StoredTime
    expires_at: StoredTime | None


class IssuedKey(Key):
    key: str = Field(description="Shown only here: just its digest is stored.")


class Keys(BaseModel):
    items: list[Key]


@router.post("/v1/keys", status_code=201, openapi_extra=ADMIN)
def issue_key(call: Call, body: NewKey) -> IssuedKey:
    with call.updater.write() as write:
        row, secret = access.issue_key(write, body.name, body.scope)
    return IssuedKey.model_validate(row._asdict() | {"key": secret})


@router.get("/v1/keys", openapi_extra=ADMIN)
def list_keys(call: Call) -> Keys:
    """The issued keys. The admin key of the settings is not among them."""
    return Keys(
        items=[Key.model_validate(row._asdict()) for row in access.issued_keys(call.updater.deployment)]
    )


@router.post("/v1/keys/{key_id}/rotate", status_code=201, openapi_extra=ADMIN)
def rotate_key(call: Call, key_id: PathId, body: Rotation) -> IssuedKey:
    """Issue a successor. Both work until the grace period ends."""
    with call.updater.write() as write:
        row, secret = access.rotate_key(write, key_id, micros_at(body.grace_seconds))
    return IssuedKey.model_validate(row._asdict() | {"key": secret})


@router.delete("/v1/keys/{key_id}", status_code=204, openapi_extra=ADMIN)
def revoke_key(call: Call, key_id: PathId) -> None:
    with call.updater.write() as write:
        access.revoke_key(write, key_id)
