"""Sending labels, as JSON or as a sheet, getting them back, and pairs."""

from fastapi import APIRouter, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, SkipValidation, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from spred_reid.app.guard import allow
from spred_reid.app.routes.context import Annotator, Home, Limit
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.service import label, pairs
from spred_reid.service.pairs import PairStatement

router = APIRouter(prefix="/labels", tags=["labels"])


class Statements(BaseModel):
    labels: list[object]
    """Checked one by one, so that a bad one does not take the others with it."""


class Pairs(BaseModel):
    pairs: list[SkipValidation[PairStatement]]
    """Checked one by one, likewise."""


# FastAPI can describe only one kind of body to a route.
_BODIES: dict[str, dict[str, object]] = {
    "application/json": {"labels": {"type": "array", "items": label.Statement.model_json_schema()}},
    "multipart/form-data": {
        "file": {"type": "string", "format": "binary"},
        "batch": {"type": "string"},
    },
}
_CONTENT = {
    kind: {"schema": {"type": "object", "properties": fields, "required": [next(iter(fields))]}}
    for kind, fields in _BODIES.items()
}


@router.post("", openapi_extra={"requestBody": {"required": True, "content": _CONTENT}})
async def add_labels(home: Home, holder: Annotator, request: Request) -> label.Labelled:
    """Say who crops show. A bad row is rejected by number, and the rest go in."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with request.form() as form:
            sheet, batch = form.get("file"), form.get("batch")
            if not isinstance(sheet, UploadFile) or isinstance(batch, UploadFile):
                raise InvalidInputError("Send the CSV as the file `file`, and `batch` as text.")
            data, name = await sheet.read(), sheet.filename or "The sheet"
        return await run_in_threadpool(
            label.import_labels, home, data, name, batch=batch, author=holder.name
        )
    try:
        body = Statements.model_validate_json(await request.body())
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error
    rows = dict(enumerate(body.labels, start=1))
    return await run_in_threadpool(label.add_labels, home, rows, author=holder.name)


@router.get("", dependencies=[allow("annotator")], response_class=StreamingResponse)
def export_labels(home: Home) -> StreamingResponse:
    """The labels that stand, as CSV."""
    return StreamingResponse(label.export_labels(home), media_type="text/csv")


@router.post("/pairs")
def add_pairs(home: Home, holder: Annotator, body: Pairs) -> label.Labelled:
    """Say whether two crops show one person. A bad row is rejected by number."""
    return pairs.add_pairs(home, dict(enumerate(body.pairs, start=1)), author=holder.name)


@router.get("/suggestions", dependencies=[allow("annotator")])
def suggestions(home: Home, limit: Limit = 50) -> list[pairs.Suggestion]:
    """Pairs from different cameras that likely show one person. Answer with POST /labels/pairs."""
    return pairs.suggestions(home, limit)
