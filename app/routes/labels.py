"""Routes that take labels as JSON or as a sheet, export them, and take pairs."""

import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, SkipValidation, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from spred_reid.app.auth import allow
from spred_reid.app.inputs import JSON, MULTIPART
from spred_reid.app.routes.dependencies import CSV, CallerInstallation, Limit, as_file
from spred_reid.app.strictness import media_type
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.records import Reading
from spred_reid.service.labels import label_studio, labelling, pairs
from spred_reid.service.labels.pairs import PairStatement

router = APIRouter(prefix="/labels", tags=["labels"], dependencies=[allow("annotator")])


class Statements(BaseModel):
    labels: list[object]
    """Each is validated separately, so that a bad one does not reject the others."""


class Import(BaseModel):
    batch: str | None = None
    encoding: str | None = None
    identity_field: str | None = None
    dry_run: bool = False


class Pairs(BaseModel):
    pairs: list[SkipValidation[PairStatement]]
    """Each is validated separately, so that a bad one does not reject the others."""


# FastAPI can describe only one kind of body to a route.
_BODIES: dict[str, dict[str, object]] = {
    JSON: {"labels": {"type": "array", "items": labelling.Statement.model_json_schema()}},
    MULTIPART: {
        "file": {"type": "string", "format": "binary"},
        **Import.model_json_schema()["properties"],
    },
}
_CONTENT = {
    kind: {"schema": {"type": "object", "properties": fields, "required": [next(iter(fields))]}}
    for kind, fields in _BODIES.items()
}


@router.post("", openapi_extra={"requestBody": {"required": True, "content": _CONTENT}})
async def add_labels(installation: CallerInstallation, request: Request) -> labelling.Labelled:
    """Say who crops show. A bad row is rejected by number, and the rest go in."""
    if media_type(request) == MULTIPART:
        async with request.form() as form:
            file = form.get("file")
            if not isinstance(file, UploadFile):
                raise InvalidInputError("Send the labels as the file `file`.")
            asked = _validated(lambda: Import.model_validate({k: v for k, v in form.items() if v}))
            return await run_in_threadpool(
                labelling.import_labels,
                installation,
                as_file(file),
                batch=asked.batch,
                reading=Reading(encoding=asked.encoding, identity_field=asked.identity_field),
                dry_run=asked.dry_run,
            )
    data = await request.body()
    body = _validated(lambda: Statements.model_validate_json(data))
    rows = dict(enumerate(body.labels, start=1))
    return await run_in_threadpool(labelling.add_labels, installation, rows)


@router.get("", response_class=StreamingResponse, responses=CSV)
def export_labels(installation: CallerInstallation) -> StreamingResponse:
    """Export the current labels as CSV."""
    return StreamingResponse(labelling.export_labels(installation), media_type="text/csv")


def _spool() -> Iterator[IO[bytes]]:
    """Provide a temporary file, which is closed however the request ends."""
    with tempfile.TemporaryFile() as file:
        yield file


@router.get(
    "/tasks",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": {}}}},
)
def export_tasks(
    installation: CallerInstallation,
    spool: Annotated[IO[bytes], Depends(_spool)],
    batch: str | None = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
) -> StreamingResponse:
    """Export a zip of unlabelled crops, with tasks and an interface for Label Studio."""
    label_studio.write_tasks(installation, spool, batch=batch, limit=limit)
    spool.seek(0)
    return StreamingResponse(iter(lambda: spool.read(2**20), b""), media_type="application/zip")


@router.post("/pairs")
def add_pairs(installation: CallerInstallation, body: Pairs) -> labelling.Labelled:
    """Say whether two crops show one person. A bad row is rejected by number."""
    return pairs.add_pairs(installation, dict(enumerate(body.pairs, start=1)))


@router.get("/suggestions")
def suggestions(installation: CallerInstallation, limit: Limit = 50) -> list[pairs.Suggestion]:
    """List pairs from two cameras that likely show one person. Answer with POST /labels/pairs."""
    return pairs.suggestions(installation, limit)


def _validated[T](parse: Callable[[], T]) -> T:
    try:
        return parse()
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error
