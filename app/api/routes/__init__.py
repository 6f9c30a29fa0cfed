"""The endpoints. They parse and delegate."""

from importlib import import_module

# Routes are tried in order, so the busiest come first.
_MODULES = (
    "lists records shelves campaigns forecasts audience privacy deletions snapshots experiments keys clock "
    "profiles health dashboard"
)
ROUTERS = [import_module(f"{__name__}.{name}").router for name in _MODULES.split()]
