"""The pages for signing in and out, and the home page, which guides a new user."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from spred_reid.app.auth import COOKIE, allow
from spred_reid.app.pages import html
from spred_reid.app.routes.dependencies import CallerInstallation, Live
from spred_reid.catalog.keys import SESSION
from spred_reid.common.errors import ForbiddenError
from spred_reid.service.access import api_keys
from spred_reid.service.operations.status import status

router = APIRouter(include_in_schema=False)
_ANYONE = allow("investigator", "annotator", "camera", "auditor")


@router.get(html.SIGN_IN)
def sign_in_form(request: Request) -> Response:
    return html.render(request, "sign_in", detail=None)


@router.post(html.SIGN_IN)
def sign_in(
    request: Request, installation: CallerInstallation, key: Annotated[str, Form()] = ""
) -> Response:
    try:
        if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            raise ForbiddenError("Another site sent that form. Sign in here instead.")
        token = api_keys.sign_in(installation, key)
    except ForbiddenError as error:
        return html.render(request, "sign_in", 403, detail=str(error))
    response, seconds = html.go(request, "/"), int(SESSION.total_seconds())
    # Behind a TLS proxy, it is the browser's Origin that tells how the page was reached.
    secure = request.headers.get("Origin", str(request.url)).startswith("https:")
    response.set_cookie(COOKIE, token, seconds, httponly=True, samesite="strict", secure=secure)
    return response


@router.post("/ui/sign-out", dependencies=[_ANYONE])
def sign_out(request: Request, installation: CallerInstallation) -> Response:
    api_keys.sign_out(installation, request.cookies.get(COOKIE, ""))
    response = html.go(request, html.SIGN_IN)
    response.delete_cookie(COOKIE)
    return response


@router.get("/", dependencies=[_ANYONE])
def overview(request: Request, live: Live, installation: CallerInstallation) -> Response:
    if request.scope["api_key"].role == "camera":  # A camera's key may not see the status.
        return html.render(request, "upload")
    least = live.installation.settings.min_pending_crops
    return html.render(request, "home", status=status(live, installation), least=least)
