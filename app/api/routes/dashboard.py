"""The operators' page. Its files need no key; the data that it asks the API for does."""

from app.api.routing import new_router

router = new_router("Dashboard")
