"""Routes that upload crops and manage the batches that they arrive in."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Body, File, Form, Response, UploadFile

from spred_reid.app.admission import taking_turns
from spred_reid.app.auth import allow, require
from spred_reid.app.routes.dependencies import After, CallerInstallation, Limit, as_file
from spred_reid.catalog.batches import Use
from spred_reid.catalog.keys import ApiKey
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats import detect
from spred_reid.formats.records import PER_TRACK, DateOrder, Entry, Layout, Reading, Split
from spred_reid.service.crops import batch_admin
from spred_reid.service.ingest import ingest
from spred_reid.service.ingest.batch_writer import Defaults
from spred_reid.service.storage import image_store

router = APIRouter(prefix="/batches", tags=["crops"])
Text = Annotated[str | None, Form()]
_REASONS_SHOWN = 20


@router.post(
    "",
    status_code=201,
    dependencies=[taking_turns("uploads")],
    responses={200: {"model": ingest.Ingested, "description": "A dry run."}},
)
def upload(
    installation: CallerInstallation,
    api_key: Annotated[ApiKey, allow("camera")],
    response: Response,
    files: Annotated[
        list[UploadFile], File(description="Up to 1,000 images or archives, or a video.")
    ],
    manifest: Annotated[UploadFile | None, File()] = None,
    annotations: Annotated[
        UploadFile | None, File(description="MOT, CVAT or Label Studio.")
    ] = None,
    name: Text = None,
    site: Text = None,
    camera: Text = None,
    captured_at: Annotated[list[str] | None, Form(description="One for all, or one each.")] = None,
    track: Text = None,
    use: Annotated[Use | None, Form()] = None,
    layout: Annotated[Layout, Form()] = "auto",
    split: Annotated[Split | None, Form()] = None,
    per_track: Annotated[int, Form(ge=0)] = PER_TRACK,
    fps: Annotated[float | None, Form(ge=0.001, le=10_000)] = None,
    first_frame: Annotated[int | None, Form(ge=0, le=1)] = None,
    date_order: Annotated[DateOrder | None, Form()] = None,
    encoding: Text = None,
    identity_field: Text = None,
    dry_run: Annotated[bool, Form()] = False,
) -> ingest.Ingested:
    """Store crops, which become searchable moments later. Reusing a batch's name adds to it."""
    reading = Reading(
        layout, split, per_track, fps, date_order, encoding, identity_field, first_frame
    )
    described = (as_file(file) if file else None for file in (manifest, annotations))
    given = detect.Given(image_store.read_frame, reading, bool(camera), *described)
    times = captured_at or [""]
    defaults = Defaults(name, site, use, camera, None if times[1:] else times[0], track)
    with detect.from_files(list(map(as_file, files)), given) as source:
        if source.names_people:
            require(api_key, to="send what labels crops")
        if times[1:]:
            if source.format != "images" or not len(times) == len(files) == source.count:
                raise InvalidInputError("Give `captured_at` once, or once for each plain image.")
            source = replace(source, entries=_timed(source.entries, times))
        result = ingest.ingest(installation, source, defaults, dry_run=dry_run)
    if dry_run:
        response.status_code = 200
    elif not result.crop_ids:
        reasons = (f"{r.file}: {r.reason}" for r in result.rejected[:_REASONS_SHOWN])
        raise InvalidInputError(f"No file was usable. {' '.join(reasons)}")
    return result


def _timed(entries: Iterable[Entry], times: list[str]) -> Iterator[Entry]:
    return (replace(entry, captured_at=time) for entry, time in zip(entries, times, strict=True))


@router.get("", dependencies=[allow("annotator", "investigator")])
def list_batches(
    installation: CallerInstallation, after: After = 0, limit: Limit = 100
) -> list[batch_admin.BatchSummary]:
    return batch_admin.list_batches(installation, after=after, limit=limit)


@router.patch("/{name:path}", status_code=204, dependencies=[allow()])
def change_batch(
    installation: CallerInstallation, name: str, set_aside: Annotated[bool, Body(embed=True)]
) -> None:
    """Keep a batch out of training and the gates, or let it back in."""
    batch_admin.set_batch_aside(installation, name, aside=set_aside)
