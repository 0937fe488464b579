"""Record who crops show, and give the labels back."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from sqlalchemy import Connection

from spred_reid.catalog import batches, crops, labels
from spred_reid.catalog import statements as stating
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.formats.boxes import annotations
from spred_reid.formats.records import File, Reading
from spred_reid.formats.sheets.sheets import write_sheet
from spred_reid.service.crops.browse import CropId
from spred_reid.service.installation import Installation

_Resolved = tuple[int, int, str | None]  # a row, a crop id and an identity
_SAMPLE = 5  # rows that a dry run shows
_EXPORT_COLUMNS = ("batch", "file", "identity", "site", "crop_id", "author", "labelled_at")


class Statement(BaseModel):
    """A crop, by id or by file name, and who it shows. A null identity withdraws its label."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    crop_id: CropId | None = None
    site: str | None = None
    batch: str | None = None
    file: str | None = None
    identity: str | None


class RejectedRow(BaseModel):
    row: int
    reason: str


class Understood(BaseModel):
    row: int
    crop_id: int
    identity: str | None


class Labelled(BaseModel):
    accepted: int
    rejected: list[RejectedRow]
    skipped: int = Field(0, exclude_if=lambda count: not count)
    """How many of a file's rows gave no identity."""
    understood: list[Understood] | None = Field(None, exclude_if=lambda value: value is None)
    """From a dry run, the first few."""


def add_labels(installation: Installation, rows: Mapping[int, object]) -> Labelled:
    """Record what should each be a `Statement`, keyed by the number to reject it under."""
    statements, reasons = validate(Statement, rows)
    for chunk in batched(statements.items(), PER_STATEMENT):
        with installation.database.read() as connection:
            resolved = _resolve(connection, chunk, reasons)
        _record(installation, resolved, reasons)
    return outcome(len(rows) - len(reasons), reasons)


def import_labels(
    installation: Installation,
    file: File,
    *,
    batch: str | None,
    reading: Reading | None = None,
    report: Report = quiet,
    dry_run: bool = False,
) -> Labelled:
    """Record a sheet's or an annotation tool's labels. A row with no identity is passed over."""
    if batch:
        with installation.database.read() as connection:
            found = batches.get(connection, batch)
        batch = f"{found.site}:{found.name}"
    rows = annotations.label_rows(file, reading or Reading())
    meter = Meter(report, "Reading labels", len(rows))
    accepted, reasons, sample = 0, dict[int, str](), list[Understood]()
    for chunk in batched(rows, PER_STATEMENT):
        reasons |= {row.number: row.fault for row in chunk if row.fault}
        statements = [
            (number, Statement(**{"batch": batch} | cells))
            for number, cells, fault in chunk
            if "identity" in cells and not fault
        ]
        with installation.database.read() as connection:
            resolved = _resolve(connection, statements, reasons)
            resolved = _with_their_zeros(connection, resolved, reasons)
        if dry_run:
            accepted += len(resolved)
            sample += [
                Understood(row=r, crop_id=i, identity=who) for r, i, who in resolved[:_SAMPLE]
            ]
        else:
            accepted += _record(installation, resolved, reasons)
        meter.advance(len(chunk))
    result = outcome(accepted, reasons)
    result.skipped = len(rows) - accepted - len(reasons)
    result.understood = sample[:_SAMPLE] if dry_run else None
    return result


def export_labels(installation: Installation) -> Iterator[str]:
    """The labels that stand, as CSV lines that `import_labels` reads back."""
    installation.record("exported", what="labels")
    with installation.database.read() as connection:
        yield from write_sheet(_EXPORT_COLUMNS, labels.current(connection))


def validate[M: BaseModel](
    model: type[M], rows: Mapping[int, object]
) -> tuple[dict[int, M], dict[int, str]]:
    """The rows that fit a model, and why each of the others does not."""
    sound, reasons = {}, {}
    for row, value in rows.items():
        try:
            sound[row] = model.model_validate(value)
        except ValidationError as error:
            fault = error.errors()[0]
            reasons[row] = f"{'.'.join(map(str, fault['loc'])) or 'label'}: {fault['msg']}."
    return sound, reasons


def outcome(accepted: int, reasons: Mapping[int, str]) -> Labelled:
    rejected = [RejectedRow(row=row, reason=reason) for row, reason in sorted(reasons.items())]
    return Labelled(accepted=accepted, rejected=rejected)


def _resolve(
    connection: Connection, statements: Sequence[tuple[int, Statement]], reasons: dict[int, str]
) -> list[_Resolved]:
    """Those that name one crop. Why the others do not is added to `reasons`."""
    files = [names.spelled(statement.file) for _, statement in statements if statement.file]
    files = [file for file in files if not names.CONTROL.search(file)]  # no database takes them
    named = labels.crops_named(
        connection, [guess for file in files for guess in names.guesses(file)]
    )
    resolved = []
    for row, statement in statements:
        try:
            who = (
                None if statement.identity is None else names.clean(statement.identity, "identity")
            )
            resolved.append((row, _crop_id(statement, named), who))
        except InvalidInputError as error:
            reasons[row] = str(error)
    return resolved


def _with_their_zeros(
    connection: Connection, resolved: list[_Resolved], reasons: dict[int, str]
) -> list[_Resolved]:
    """Without any identity such as 7 that would replace a 007, as spreadsheets make it."""
    numbers = [(crop_id, who) for _, crop_id, who in resolved if who and who.isdigit()]
    known = crops.describe(connection, [crop_id for crop_id, _ in numbers])
    before = ((who, known[i].identity or "") for i, who in numbers if i in known)
    stripped = {
        who: old
        for who, old in before
        if old != who and old.endswith(who) and not old.removesuffix(who).strip("0")
    }
    for row, _, who in resolved:
        if who in stripped:
            reasons[row] = (
                f"A spreadsheet seems to have turned the identity {stripped[who]} into {who}. "
                "Format the column as text, or if this is meant, rename the identity."
            )
    return [statement for statement in resolved if statement[2] not in stripped]


def _record(
    installation: Installation, resolved: Sequence[_Resolved], reasons: dict[int, str]
) -> int:
    """In one transaction. Gives how many of the crops were there."""
    with installation.database.write() as connection:
        present = stating.label(
            connection, [said[1:] for said in resolved], labels.Why(installation.actor)
        )
        if present:
            installation.record("labelled", crops=sorted(present))
    gone = {row: crop_id for row, crop_id, _ in resolved if crop_id not in present}
    reasons |= {row: str(crops.not_found(crop_id)) for row, crop_id in gone.items()}
    return len(resolved) - len(gone)


def _crop_id(statement: Statement, named: Mapping[str, Sequence[labels.Arrival]]) -> int:
    if statement.crop_id is not None:
        return statement.crop_id
    if not statement.file:
        raise InvalidInputError("It names no crop. Give a file, or a crop_id.")
    file = names.clean_file(statement.file)
    wanted = statement.batch and names.clean(statement.batch, "batch name")
    site = statement.site and names.clean(statement.site, "site")
    for guess in names.guesses(file):
        alike = (
            (came.file, came.crop_id)
            for came in named.get(names.base(guess), ())
            if not wanted or wanted in {came.batch, f"{came.site}:{came.batch}"}
            if not site or site == came.site
        )
        if found := names.closest(guess, alike):
            break
    where = (f" in batch {wanted!r}" if wanted else "") + (f" at site {site!r}" if site else "")
    if not found:
        raise InvalidInputError(f"No crop{where} came as {file!r}. Ingest it, or mend the name.")
    if len(found) > 1:
        raise InvalidInputError(
            f"{file!r} is ambiguous: {len(found)} crops{where} have that name. "
            "Give the batch or the site, the whole path, or a crop_id."
        )
    return found.pop()
