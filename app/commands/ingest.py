"""The command that stores crops."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import DryRun, Encoding, IdentityField, Json, out
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.records import PER_TRACK, DateOrder, Layout, Reading, Split

if TYPE_CHECKING:
    from spred_reid.service.ingest.ingest import Ingested


def ingest(
    path: Annotated[Path, typer.Argument(help="A folder, archive, manifest, video or image.")],
    batch: Annotated[
        str | None, typer.Option(help="The batch's name. By default it is made from the path.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="The site. By default it is `default`.")] = None,
    camera: Annotated[
        str | None, typer.Option(help="The camera, for crops that name none.")
    ] = None,
    use: Annotated[
        Literal["both", "train", "search"] | None,
        typer.Option(help="What the batch is used for. By default it is `both`."),
    ] = None,
    layout: Annotated[
        Layout, typer.Option(help="What the names of the folders or files stand for.")
    ] = "auto",
    split: Annotated[Split | None, typer.Option(help="Take only this part of a data set.")] = None,
    annotations: Annotated[
        Path | None, typer.Option(help="Boxes to cut out, from a tracker, CVAT or Label Studio.")
    ] = None,
    per_track: Annotated[
        int, typer.Option(min=0, help="The boxes to keep of each track. 0 keeps all.")
    ] = PER_TRACK,
    captured_at: Annotated[
        str | None, typer.Option(help="The time of undated crops, or a recording's start.")
    ] = None,
    fps: Annotated[
        float | None, typer.Option(min=0.001, max=10_000, help="A recording's frames per second.")
    ] = None,
    first_frame: Annotated[
        int | None,
        typer.Option(min=0, max=1, help="The number that the tracker gives the first frame."),
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(help="Whether a manifest's dates put the day or month first."),
    ] = None,
    encoding: Encoding = None,
    identity_field: IdentityField = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Go on taking a folder's new files.")
    ] = False,
    dry_run: DryRun = False,
    contact_sheet: Annotated[
        Path | None,
        typer.Option(
            help="Where a dry run writes its JPEG of crops. By default, a temporary file."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Store crops and make them searchable.

    A manifest has the columns file and camera, and may have captured_at, track and identity.
    """
    from spred_reid.formats import detect
    from spred_reid.formats.boxes.annotations import at as annotations_at
    from spred_reid.service.gallery import profiling
    from spred_reid.service.ingest.batch_writer import Defaults
    from spred_reid.service.ingest.folder_watch import Watcher
    from spred_reid.service.ingest.ingest import batch_name_for, ingest
    from spred_reid.service.storage.image_store import read_frame

    installation = terminal.open_installation()
    name, origin = (batch, None) if batch else (batch_name_for(path, site), path)
    defaults = Defaults(name, site, use, camera, captured_at, origin=origin)
    reading = Reading(
        layout, split, per_track, fps, date_order, encoding, identity_field, first_frame
    )
    if contact_sheet and not dry_run:
        raise InvalidInputError("Only a dry run writes a contact sheet. Add --dry-run.")
    if watch:
        reading.refuse_all_but("a watched folder", "layout")
        if dry_run or annotations or captured_at:
            raise InvalidInputError(
                "--watch cannot go with --dry-run, --annotations or --captured-at. Drop one."
            )
        for result in Watcher(installation, path, defaults, layout).forever():
            profiling.catch_up(installation)
            _print(result, json)
    boxes, beside = annotations_at(annotations) if annotations else (None, [])
    given = detect.Given(read_frame, reading, bool(camera), annotations=boxes, beside=beside)
    with detect.from_path(path, given) as source, terminal.progress() as report:
        result = ingest(installation, source, defaults, report=report, dry_run=dry_run)
        if not dry_run:
            profiling.catch_up(installation, report)
    _print(result, json)
    if result.understood and result.understood.sample:
        written = _write_sheet(result.understood.contact_sheet(), contact_sheet)
        terminal.err.print(f"Look at the crops in {written}, and then delete it.")
    if not result.accepted + result.duplicates:
        raise typer.Exit(terminal.NOTHING_USABLE)


def _write_sheet(jpeg: bytes, path: Path | None) -> Path:
    """It shows people, so only its owner may read it."""
    try:
        if path is None:
            with tempfile.NamedTemporaryFile(
                prefix="contact-sheet-", suffix=".jpg", delete=False
            ) as made:
                path = Path(made.name)
        path.touch(mode=0o600)
        path.write_bytes(jpeg)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {path}: {error.strerror}. Give another --contact-sheet."
        ) from error
    return path


def _print(result: Ingested, json: bool) -> None:
    if json:
        unwanted = {
            "crop_ids",
            *(name for name in ("left_out", "understood") if not getattr(result, name)),
        }
        return terminal.print_json(result, exclude=unwanted)
    for rejected in result.rejected:
        out.print(f"Rejected {rejected.file!r}: {rejected.reason}")
    for reason, count in result.left_out.items():
        out.print(f"Left out {count}: {reason}.")
    for warning in result.warnings:
        out.print(f"Warning: {warning}")
    if seen := result.understood:
        cameras = ", ".join(f"{name} ({count})" for name, count in sorted(seen.cameras.items()))
        times = f", from {seen.first_at} to {seen.last_at}" if seen.first_at else ", undated"
        out.print(f"Read as {seen.format}, for the site {seen.site}. Cameras: {cameras or 'none'}.")
        if seen.typical_size:
            out.print("A typical crop is {} x {} pixels.".format(*seen.typical_size))
        out.print(f"{seen.tracks} tracks and {seen.identities} identities{times}. It begins:")
        columns = ["file", "camera", "captured_at", "track", "identity"]
        terminal.print_table(columns, [[getattr(row, c) for c in columns] for row in seen.sample])
    return out.print(
        f"Batch {result.batch}: {result.accepted} accepted, {result.duplicates} duplicates, "
        f"{len(result.rejected)} rejected.{' Nothing was stored.' if seen else ''}"
    )
