"""Authenticate callers, and limit their rate and request size, before any body is read."""

import time
from math import ceil
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spred_reid.app.inputs import MULTIPART
from spred_reid.app.pages import html
from spred_reid.app.problems import problem
from spred_reid.app.strictness import media_type
from spred_reid.catalog.keys import ApiKey, Role
from spred_reid.common.errors import ForbiddenError, StoreUnavailableError
from spred_reid.service.access import api_keys
from spred_reid.service.installation import Installation

STATIC = "/static"
PUBLIC = {"/healthz", "/readyz", "/docs", "/openapi.json", html.SIGN_IN}
COOKIE = "spred_session"
_PUBLIC_MIB = 1
_PARSED_MIB = 16  # JSON and plain forms take many times their size in memory once parsed.
_SCHEME = HTTPBearer(auto_error=False, description="A key from `spred-reid keys create`.")


class Guard:
    """Requires a key or a sign-in on each path that is not public, so no route can forget to."""

    def __init__(self, app: ASGIApp, installation: Installation) -> None:
        self._app, self._installation = app, installation
        self._limit = RateLimitItemPerMinute(installation.settings.rate_limit)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path in PUBLIC or path.startswith((f"{STATIC}/", f"{html.ASSETS}/")):
            return await self._app(scope, _limited(request, _PUBLIC_MIB), send)
        try:
            refusal = await self._admit(request)
        except StoreUnavailableError as error:
            refusal = problem(503, str(error))
        if refusal:
            return await refusal(scope, receive, send)
        limit = self._installation.settings.max_upload_mib
        if media_type(request) != MULTIPART:
            limit = min(limit, _PARSED_MIB)
        return await self._app(scope, _limited(request, limit), send)

    async def _admit(self, request: Request) -> Response | None:
        """Put the caller's key in the request's scope, or return the response that refuses it."""
        scheme, key = get_authorization_scheme_param(request.headers.get("authorization"))
        api_key = None
        if scheme.lower() == "bearer":
            api_key = await run_in_threadpool(api_keys.authenticate, self._installation, key)
        elif token := request.cookies.get(COOKIE):
            api_key = await run_in_threadpool(api_keys.resume, self._installation, token)
            if api_key and request.method not in {"GET", "HEAD"} and not html.is_scripted(request):
                return problem(403, "Only this site's own pages may act on a sign-in. Send a key.")
        if api_key and not self._limiter.hit(self._limit, api_key.name):
            resets = self._limiter.get_window_stats(self._limit, api_key.name).reset_time
            detail = f"This key may make {self._limit.amount} requests a minute. Slow down."
            return problem(429, detail, {"Retry-After": str(max(1, ceil(resets - time.time())))})
        if api_key:
            request.scope["api_key"] = api_key
            return None
        if html.is_page(request):
            return html.go(request, html.SIGN_IN)
        detail = (
            "The key is missing, unknown, expired or revoked. Send `Authorization: Bearer KEY`, "
            "with a key from `spred-reid keys create`."
        )
        return problem(401, detail, {"WWW-Authenticate": "Bearer"})


def _limited(request: Request, mebibytes: int) -> Receive:
    """Wrap the request's stream so that it raises once the body is known to be too large."""
    declared, received = int(request.headers.get("content-length", 0)), 0

    def check_size() -> None:
        if max(declared, received) > mebibytes * 2**20:
            raise HTTPException(413, f"The request is over {mebibytes} MiB. Send it in parts")

    async def receive() -> Message:
        nonlocal received
        check_size()
        message = await request.receive()
        received += len(message.get("body", b""))
        check_size()
        return message

    return receive


def require(api_key: ApiKey, *roles: Role, to: str = "do this") -> None:
    """Raise unless the key has one of these roles or is an admin's."""
    if api_key.role not in {"admin", *roles}:
        raise ForbiddenError(
            f"The role {api_key.role} may not {to}. Use a key with the role "
            f"{' or '.join([*roles, 'admin'])}."
        )


def allow(*roles: Role) -> Any:
    """Return a dependency that admits these roles and admins, and provides the caller's key."""

    async def admit(request: Request, _documented: Annotated[object, Depends(_SCHEME)]) -> ApiKey:
        api_key: ApiKey = request.scope["api_key"]
        require(api_key, *roles)
        return api_key

    return Depends(admit)
