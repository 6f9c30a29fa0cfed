"""The dashboard and the API reference. Their files need no key; the data that they ask for does."""

from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from app.api.routing import new_router
from app.api.schemas.ids import PathId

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
_swagger_files = StaticFiles(packages=[("fastapi_offline", "static")])


@router.get("/dashboard", response_class=HTMLResponse)
async def get_dashboard(request: Request) -> Response:
    """The operators' page. It asks for a key, and reads only this API."""
    return await get_dashboard_file(request, "index.html")


@router.get("/dashboard/", include_in_schema=False)
@router.get("/dashboard/index.html", include_in_schema=False)
async def redirect_to_dashboard() -> Response:
    """Relative, like the page's own links, so that a proxy's path prefix is kept."""
    return RedirectResponse("../dashboard")


@router.get("/dashboard/{name:path}", include_in_schema=False)
async def get_dashboard_file(request: Request, name: PathId) -> Response:
    response = await _files.get_response(name, request.scope)
    response.headers.update(HEADERS)
    return response


@router.get("/docs", include_in_schema=False)
async def get_docs() -> Response:
    return FileResponse(FOLDER.with_name("docs.html"))


@router.get("/docs/{name}", include_in_schema=False)
async def get_docs_file(request: Request, name: PathId) -> Response:
    return await _swagger_files.get_response(name, request.scope)
