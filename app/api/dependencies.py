"""What a route depends on: a key of some scope, the app's state, and the view's updater."""

from typing import Annotated

from fastapi import Depends, HTTPException, Security
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection
from starlette.types import Scope as ASGIScope

from app.api.state import AppState
from app.services.access import GRANTS, NO_ACCESS
from app.serving.updater import ViewUpdater
from app.store.sql.keys import Scope

STATE, KEY_GRANTS = "crowdrec.state", "crowdrec.key_grants"  # in the ASGI scope
SECURITY_SCHEME = "key"


async def get_state(connection: HTTPConnection) -> AppState:
    """It waits while the first view loads."""
    state: AppState = connection.scope[STATE]
    if state.loader.updater is None:
        await state.loader.wait()
    return state


async def get_updater(connection: HTTPConnection) -> ViewUpdater:
    return (await get_state(connection)).updater


async def authenticate(scope: ASGIScope) -> frozenset[Scope]:
    """What the request's key may do, which is kept so that the key is hashed once."""
    loader, grants = scope[STATE].loader, NO_ACCESS
    keyring = (loader.updater or await loader.wait()).keyring
    for name, value in scope["headers"]:
        if name == b"authorization" and value[:7].lower() == b"bearer ":
            grants = keyring.grants(value[7:].strip())
    if not grants:
        raise HTTPException(401, "send a valid key as `Authorization: Bearer KEY`")
    scope[KEY_GRANTS] = grants
    return grants


class RequireScope(HTTPBearer):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scheme_name=SECURITY_SCHEME)
        self._scope = scope

    async def __call__(self, request: HTTPConnection) -> None:
        if self._scope not in (request.scope.get(KEY_GRANTS) or await authenticate(request.scope)):
            raise HTTPException(403, f"this route needs a key with the {self._scope} scope")


READ, AUDIENCE, WRITE, ADMIN = (Security(RequireScope(scope), scopes=[scope]) for scope in GRANTS)
StateDep = Annotated[AppState, Depends(get_state)]
UpdaterDep = Annotated[ViewUpdater, Depends(get_updater)]

# Each takes only the request and may run twice, so a route may call it without FastAPI's solver.
BUILT_IN = (*(guard.dependency for guard in (READ, AUDIENCE, WRITE, ADMIN)), get_state, get_updater)
