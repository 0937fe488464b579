"""What every page shares: its frame, its headers, and how it fails."""

from datetime import datetime
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from spred_reid.common.times import now

ASSETS, SIGN_IN = "/ui/static", "/ui/sign-in"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"))


def is_page(request: Request) -> bool:
    return request.url.path == "/" or request.url.path.startswith("/ui/")


def is_scripted(request: Request) -> bool:
    """Tell whether our own scripts sent the request. Browsers let no other site add the header."""
    return "HX-Request" in request.headers


def render(request: Request, template: str, code: int = 200, /, **values: object) -> Response:
    zone = request.app.state.live.installation.settings.timezone

    def local(time: datetime | None, layout: str = "%-d %b %Y, %H:%M") -> str:
        return time.astimezone(zone).strftime(layout) if time else ""

    frame = {"api_key": request.scope.get("api_key"), "path": request.url.path, "zone": zone}
    page = _TEMPLATES.get_template(f"{template}.html").render(frame | values, local=local)
    return HTMLResponse(page, code, _HEADERS)


def go(request: Request, path: str, **query: str) -> Response:
    url = f"{path}?{urlencode(query)}" if query else path
    if is_scripted(request):
        return Response(status_code=204, headers={"HX-Redirect": url})
    return RedirectResponse(url, 303)


def refresh() -> Response:
    return Response(status_code=204, headers={"HX-Refresh": "true"})


def failure(request: Request, status: int, detail: str) -> Response:
    """Render an error as a page, or as a notice on the current page if a script asked."""
    if not is_scripted(request):
        return render(request, "failure", status, title=HTTPStatus(status).phrase, detail=detail)
    response = render(request, "notice", status, detail=detail)
    response.headers.update({"HX-Retarget": "#notice", "HX-Reswap": "innerHTML"})
    return response


def _ago(time: datetime | None) -> str:
    if time is None:
        return "never"
    seconds = (now() - time).total_seconds()
    ages = (_count(int(seconds // unit), name) for unit, name in _AGES if seconds >= unit)
    return f"{age} ago" if (age := next(ages, None)) else "just now"


def _count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _clock(ahead: float) -> str:
    return f"{_duration(abs(ahead))} {'ahead' if ahead > 0 else 'behind'}"


def _camera(name: str) -> str:
    return f"Camera {name}" if name.isdigit() else name


_TEMPLATES = Environment(
    loader=PackageLoader("spred_reid.app.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "ago": _ago,
    "camera": _camera,
    "of": _count,
    "number": "{:,}".format,
    "duration": _duration,
    "clock": _clock,
}
