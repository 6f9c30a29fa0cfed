"""The endpoints. They parse and delegate."""

from app.api.routes import (
    audience,
    campaigns,
    clock,
    dashboard,
    experiments,
    health,
    keys,
    lists,
    privacy,
    records,
    snapshots,
)

# Routes are tried in order, so the busiest come first.
_MODULES = (
    lists,
    records,
    campaigns,
    audience,
    privacy,
    snapshots,
    experiments,
    keys,
    clock,
    health,
    dashboard,
)
ROUTERS = [module.router for module in _MODULES]
