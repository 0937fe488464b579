"""Uploading crops, and the batches that they arrive in."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Body, File, Form, UploadFile

from spred_reid.app.guard import allow, require
from spred_reid.app.routes.context import After, Home, Limit
from spred_reid.catalog import sources
from spred_reid.catalog.batches import Use
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.keys import Holder
from spred_reid.service import browse, ingest

router = APIRouter(prefix="/batches", tags=["crops"])
Text = Annotated[str | None, Form()]


@router.post("", status_code=201)
def upload(
    home: Home,
    holder: Annotated[Holder, allow("camera")],
    files: Annotated[list[UploadFile], File(description="Up to 1,000 files in a request.")],
    manifest: Annotated[UploadFile | None, File()] = None,
    name: Text = None,
    site: Text = None,
    camera: Text = None,
    captured_at: Annotated[list[str] | None, Form(description="One for all, or one each.")] = None,
    track: Text = None,
    use: Annotated[Use | None, Form()] = None,
) -> ingest.Ingested:
    """Store crops, which become searchable moments later. The same name again appends."""
    entries = sources.from_uploads(
        [(file.filename or "", file.file) for file in files],
        manifest.file.read() if manifest else None,
        required=[] if camera else ["camera"],
    )
    if any(entry.identity for entry in entries):
        require(holder, to="send a manifest that labels crops")
    times = captured_at or [""]
    if len(times) > 1:
        if manifest or len(times) != len(files):
            raise InvalidInputError(
                "Give `captured_at` once, or once for each file and no manifest."
            )
        entries = [replace(e, captured_at=time) for e, time in zip(entries, times, strict=True)]
    defaults = ingest.Defaults(name, site, use, camera, None if times[1:] else times[0], track)
    result = ingest.ingest(home, entries, defaults, author=holder.name)
    if not result.crop_ids:
        reasons = (f"{rejected.file}: {rejected.reason}" for rejected in result.rejected)
        raise InvalidInputError(f"No file was usable. {' '.join(reasons)}")
    return result


@router.get("", dependencies=[allow("annotator", "investigator")])
def list_batches(home: Home, after: After = 0, limit: Limit = 100) -> list[browse.BatchSummary]:
    return browse.list_batches(home, after=after, limit=limit)


@router.patch("/{name:path}", status_code=204, dependencies=[allow()])
def change_batch(home: Home, name: str, set_aside: Annotated[bool, Body(embed=True)]) -> None:
    """Keep a batch out of training and the gates, or let it back in."""
    browse.set_batch_aside(home, name, aside=set_aside)
