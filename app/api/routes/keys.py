"""API keys."""

from fastapi import Request
from pydantic import BaseModel, Field

from app.api.dependencies import ADMIN, KEY_GRANTS, READ, UpdaterDep
from app.api.routing import new_router
from app.api.schemas.ids import KeyId
from app.api.schemas.requests import example
from app.domain.values import StoredTime, Text, micros_at
from app.services import access
from app.store.sql import keys
from app.store.sql.keys import Scope

router = new_router("Keys")


class NewKey(BaseModel):
    model_config = example(name="Home page", scope="read")

    name: Text = None
    scope: Scope = Field(description="`audience` and `write` each include `read`, and `admin` all three.")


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
    key: str = Field(description="Shown only once: CrowdRec stores just its hash.")


class Keys(BaseModel):
    items: list[Key]


class CurrentKey(BaseModel):
    scopes: list[Scope] = Field(description="The scopes whose routes this key may call.")


@router.post("/v1/keys", status_code=201, dependencies=[ADMIN])
def issue_key(updater: UpdaterDep, body: NewKey) -> IssuedKey:
    with updater.write() as write:
        row, secret = access.issue_key(write, body.name, body.scope)
    return IssuedKey.model_validate(row._asdict() | {"key": secret})


@router.get("/v1/keys", dependencies=[ADMIN])
def list_keys(updater: UpdaterDep) -> Keys:
    """The issued keys. The key in `CROWDREC_API_KEY` or `admin.key` is not among them."""
    return Keys(items=[Key.model_validate(row._asdict()) for row in updater.deployment.read(keys.list_keys)])


@router.get("/v1/keys/current", dependencies=[READ])
async def get_current_key(request: Request) -> CurrentKey:
    """What the key of this request may do."""
    return CurrentKey(scopes=sorted(request.scope[KEY_GRANTS]))


@router.post("/v1/keys/{key_id}/rotate", status_code=201, dependencies=[ADMIN])
def rotate_key(updater: UpdaterDep, key_id: KeyId, body: Rotation) -> IssuedKey:
    """Issue a successor. Both work until the grace period ends."""
    with updater.write() as write:
        row, secret = access.rotate_key(write, key_id, micros_at(body.grace_seconds))
    return IssuedKey.model_validate(row._asdict() | {"key": secret})


@router.delete("/v1/keys/{key_id}", status_code=204, dependencies=[ADMIN])
def revoke_key(updater: UpdaterDep, key_id: KeyId) -> None:
    with updater.write() as write:
        access.revoke_key(write, key_id)
