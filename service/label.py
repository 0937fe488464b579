"""Record who crops show, and give the labels back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spred_reid.catalog import batches, crops, labels, names
from spred_reid.catalog.database import chunks
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.sheets import read_sheet, write_sheet
from spred_reid.catalog.tables import MAX_ID
from spred_reid.service.installation import Installation

M = TypeVar("M", bound=BaseModel)
_EXPORT_COLUMNS = ("batch", "file", "identity", "site", "crop_id", "author", "labelled_at")


class Statement(BaseModel):
    """A crop, by id or by file name, and who it shows. A null identity withdraws its label."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    crop_id: int | None = Field(None, ge=0, le=MAX_ID)
    batch: str | None = None
    file: str | None = None
    identity: str | None


class RejectedRow(BaseModel):
    row: int
    reason: str


class Labelled(BaseModel):
    accepted: int
    rejected: list[RejectedRow]


def add_labels(installation: Installation, rows: Mapping[int, object], *, author: str) -> Labelled:
    """Record what should each be a `Statement`, keyed by the number to reject it under."""
    statements, reasons = validate(Statement, rows)
    for chunk in chunks(list(statements.items())):
        reasons |= _record(installation, chunk, author)
    return outcome(len(rows) - len(reasons), reasons)


def import_labels(
    installation: Installation, data: bytes, name: str, *, batch: str | None, author: str
) -> Labelled:
    """Record a CSV sheet's labels. A row with no identity is a crop not labelled yet."""
    if batch:
        with installation.database.read() as connection:
            batch = batches.get(connection, names.clean(batch, "batch name")).name
    sheet = read_sheet(data, name, ["file", "identity"], ["batch"])
    rows = {
        row: {"batch": batch} | cells
        for row, cells, fault in sheet
        if "identity" in cells and not fault
    }
    result = add_labels(installation, rows, author=author)
    reasons = {rejected.row: rejected.reason for rejected in result.rejected}
    return outcome(result.accepted, reasons | {row: fault for row, _, fault in sheet if fault})


def export_labels(installation: Installation) -> Iterator[str]:
    """The labels that stand, as CSV lines that `import_labels` reads back."""
    with installation.database.read() as connection:
        yield from write_sheet(_EXPORT_COLUMNS, labels.standing(connection))


def validate(model: type[M], rows: Mapping[int, object]) -> tuple[dict[int, M], dict[int, str]]:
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


def _record(
    installation: Installation, statements: Sequence[tuple[int, Statement]], author: str
) -> dict[int, str]:
    """Record statements in one transaction, and return why each of the others was rejected."""
    files = [names.spelled(statement.file) for _, statement in statements if statement.file]
    with installation.database.read() as connection:
        named = labels.crops_named(connection, files)
    resolved, reasons = {}, {}
    for row, statement in statements:
        try:
            who = (
                None if statement.identity is None else names.clean(statement.identity, "identity")
            )
            resolved[row] = _crop_id(statement, named), who
        except InvalidInputError as error:
            reasons[row] = str(error)
    with installation.database.write() as connection:
        present = labels.append(connection, list(resolved.values()), labels.Why(author))
    gone = {row: crop_id for row, (crop_id, _) in resolved.items() if crop_id not in present}
    return reasons | {row: str(crops.not_found(crop_id)) for row, crop_id in gone.items()}


def _crop_id(statement: Statement, named: Mapping[str, Sequence[tuple[str, str, int]]]) -> int:
    if statement.crop_id is not None:
        return statement.crop_id
    if not statement.file:
        raise InvalidInputError("It names no crop. Give a file, or a crop_id.")
    file = names.clean_file(statement.file)
    wanted = statement.batch and names.clean(statement.batch, "batch name")
    found = names.closest(
        file,
        (
            (name, crop_id)
            for batch, name, crop_id in named.get(names.base(file), ())
            if not wanted or batch == wanted
        ),
    )
    where = f" in batch {wanted!r}" if wanted else ""
    if not found:
        raise InvalidInputError(f"No crop{where} came as {file!r}. Ingest it, or mend the name.")
    if len(found) > 1:
        raise InvalidInputError(
            f"{file!r} is ambiguous: {len(found)} crops{where} have that name. "
            "Give the batch, the whole path, or a crop_id."
        )
    return found.pop()
