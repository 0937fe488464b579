"""Turn every error into application/problem+json (RFC 9457), or into a page."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from spred_reid.app.pages import html
from spred_reid.common import errors

MEDIA_TYPE = "application/problem+json"
_STATUSES: dict[type[Exception], int] = {
    errors.NotFoundError: 404,
    errors.InvalidInputError: 422,
    errors.ForbiddenError: 403,
    errors.ConflictError: 409,
    errors.BusyError: 429,
    errors.NoReleaseError: 503,
    errors.StoreUnavailableError: 503,
    errors.ReidError: 500,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    detail = detail.encode(errors="replace").decode()  # It may quote a lone surrogate.
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    for kind in (*_STATUSES, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    status, detail, headers = _explain(error)
    if html.is_page(request):
        return html.failure(request, status, detail.encode(errors="replace").decode())
    return problem(status, detail, headers)


def _explain(error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    match error:
        case errors.ReidError():
            status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
            return status, str(error), {"Retry-After": "1"} if status == 429 else None
        case HTTPException():
            detail = f"{error.detail.rstrip('.')}. /docs describes every route and its limits."
            return error.status_code, detail, error.headers
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
            return 422, f"{'; '.join(faults)}. /docs describes what this route takes.", None
        case ClientDisconnect():
            return 400, "The connection closed before the request ended. Send it again.", None
    return 500, "The server failed unexpectedly. Its log has the cause; try again.", None
