"""The operators' page. Its files need no key; the data that it asks the API for does."""

from pathlib import Path

from fastapi import Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from app.api.routing import Call, new_router

FOLDER = Path(__file__).parents[1] / "dashboard"
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # revalidated, so that an upgrade never mixes old and new modules
}

router = new_router("Dashboard")
_files = StaticFiles(directory=FOLDER, check_dir=False)


@router.get("/dashboard", response_class=HTMLResponse)
async def get_dashboard(call: Call) -> Response:
    """The operators' page. It asks for a key, and reads only this API."""
    return await get_dashboard_file(call, "index.html")


@router.get("/dashboard/", include_in_schema=False)
@router.get("/dashboard/index.html", include_in_schema=False)
async def redirect_to_dashboard(call: Call) -> Response:
    """Relative, like the page's own links, so that a proxy's path prefix is kept."""
    return RedirectResponse("../dashboard")


@router.get("/dashboard/{name:path}", include_in_schema=False)
async def get_dashboard_file(call: Call, name: str) -> Response:
    response = await _files.get_response(name, call.scope)
    response.headers.update(HEADERS)
    return response
