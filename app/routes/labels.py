"""Sending labels, as JSON or as a sheet, getting them back, and pairs."""

import tempfile
from collections.abc import Callable, Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, SkipValidation, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import CSV, CallerInstallation, Limit, as_file
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.records import Reading
from spred_reid.service.labels import label_studio, labelling, pairs
from spred_reid.service.labels.pairs import PairStatement

router = APIRouter(prefix="/labels", tags=["labels"], dependencies=[allow("annotator")])


class Statements(BaseModel):
    labels: list[object]
    """Checked one by one, so that a bad one does not take the others with it."""


class Import(BaseModel):
    batch: str | None = None
    encoding: str | None = None
    identity_field: str | None = None
    dry_run: bool = False


class Pairs(BaseModel):
    pairs: list[SkipValidation[PairStatement]]
    """Checked one by one, likewise."""


# FastAPI can describe only one kind of body to a route.
_BODIES: dict[str, dict[str, object]] = {
    "application/json": {
        "labels": {"type": "array", "items": labelling.Statement.model_json_schema()}
    },
    "multipart/form-data": {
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
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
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
    """The labels that stand, as CSV."""
    return StreamingResponse(labelling.export_labels(installation), media_type="text/csv")


@router.get(
    "/tasks",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": {}}}},
)
def export_tasks(
    installation: CallerInstallation,
    batch: str | None = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1000,
) -> StreamingResponse:
    """A zip of unlabelled crops, with tasks and an interface for Label Studio."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (closed once sent)
    label_studio.write_tasks(installation, spool, batch=batch, limit=limit)

    def blocks() -> Iterator[bytes]:
        with spool:
            spool.seek(0)
            yield from iter(lambda: spool.read(2**20), b"")

    return StreamingResponse(blocks(), media_type="application/zip")


@router.post("/pairs")
def add_pairs(installation: CallerInstallation, body: Pairs) -> labelling.Labelled:
    """Say whether two crops show one person. A bad row is rejected by number."""
    return pairs.add_pairs(installation, dict(enumerate(body.pairs, start=1)))


@router.get("/suggestions")
def suggestions(installation: CallerInstallation, limit: Limit = 50) -> list[pairs.Suggestion]:
    """Pairs from different cameras that likely show one person. Answer with POST /labels/pairs."""
    return pairs.suggestions(installation, limit)


def _validated[T](parse: Callable[[], T]) -> T:
    try:
        return parse()
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error
