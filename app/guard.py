"""Who may come in, and with how much. A stranger is turned away before the body is read."""

from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spred_reid.app.problems import problem
from spred_reid.catalog.errors import ForbiddenError
from spred_reid.catalog.keys import Holder, Role
from spred_reid.service import access
from spred_reid.service.installation import Installation

STATIC = "/static"
PUBLIC = {"/healthz", "/readyz", "/docs", "/openapi.json"}
_SCHEME = HTTPBearer(auto_error=False, description="A key from `spred-reid keys create`.")


class Guard:
    """Requires a key on every path that is not public, so that no route can forget to."""

    def __init__(self, app: ASGIApp, installation: Installation) -> None:
        self._app, self._installation = app, installation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path in PUBLIC or path.startswith(f"{STATIC}/"):
            return await self._app(scope, receive, send)

        headers = Headers(scope=scope)
        scheme, key = get_authorization_scheme_param(headers.get("authorization"))
        holder = None
        if scheme.lower() == "bearer":
            holder = await run_in_threadpool(access.authenticate, self._installation, key)
        if holder is None:
            detail = (
                "The key is missing or unknown. Send `Authorization: Bearer KEY`, "
                "with a key from `spred-reid keys create`."
            )
            return await problem(401, detail, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        scope["holder"] = holder

        limit = self._installation.settings.max_upload_mib
        declared, received = int(headers.get("content-length", 0)), 0

        def check_size() -> None:
            if max(declared, received) > limit * 2**20:
                raise HTTPException(413, f"The request is over {limit} MiB. Send it in parts")

        async def receive_within_limit() -> Message:
            nonlocal received
            check_size()
            message = await receive()
            received += len(message.get("body", b""))
            check_size()
            return message

        return await self._app(scope, receive_within_limit, send)


def require(holder: Holder, *roles: Role, to: str = "do this") -> None:
    """An admin may do everything."""
    if holder.role not in {"admin", *roles}:
        raise ForbiddenError(
            f"The role {holder.role} may not {to}. Use a key with the role "
            f"{' or '.join([*roles, 'admin'])}."
        )


def allow(*roles: Role) -> Any:
    """A dependency that admits these roles, and gives the key's holder."""

    async def admit(request: Request, _documented: Annotated[object, Depends(_SCHEME)]) -> Holder:
        holder: Holder = request.scope["holder"]
        require(holder, *roles)
        return holder

    return Depends(admit)
