"""Record whether two crops show one person, and suggest the pairs worth that question."""

from collections.abc import Mapping, Sequence
from itertools import batched

from pydantic import BaseModel, StrictBool

from spred_reid.catalog import crops, statements, tracks
from spred_reid.catalog.crops import Crop
from spred_reid.catalog.labels import Why
from spred_reid.catalog.suggestions import unsettled
from spred_reid.service.crops.browse import CropId
from spred_reid.service.installation import Installation
from spred_reid.service.labels.labelling import Labelled, outcome, validate


class PairStatement(BaseModel):
    """It holds for the crops' whole tracks. A null `same` means unsure, and withdraws an answer."""

    crop_ids: tuple[CropId, CropId]
    same: StrictBool | None


class Suggestion(BaseModel):
    crops: tuple[Crop, Crop]
    strength: float
    """From 0.05 to 1. It orders suggestions, and is not a probability."""


def add_pairs(installation: Installation, rows: Mapping[int, object]) -> Labelled:
    """Record what should each be a `PairStatement`, keyed by the number to reject it under."""
    valid, reasons = validate(PairStatement, rows)
    for chunk in batched(valid.items(), 1000):
        with installation.database.write() as connection:
            places = tracks.places(connection, {i for _, said in chunk for i in said.crop_ids})
            reasons |= {
                row: fault for row, said in chunk if (fault := _fault(said.crop_ids, places))
            }
            sound = [(*said.crop_ids, said.same) for row, said in chunk if row not in reasons]
            statements.pair(connection, sound, Why(installation.actor))
            if sound:
                installation.record("labelled", pairs=sound)
    return outcome(len(rows) - len(reasons), reasons)


def suggestions(installation: Installation, limit: int) -> list[Suggestion]:
    """Likely matches across cameras that neither a pair label nor two identities settle."""
    with installation.database.read() as connection:
        links = unsettled(connection, limit)
        shown = crops.describe(connection, [i for a, b, _ in links for i in (a, b)])
    return [
        Suggestion(crops=(shown[a], shown[b]), strength=strength)
        for a, b, strength in links
        if a in shown and b in shown
    ]


def _fault(crop_ids: Sequence[int], places: Mapping[int, tracks.Place]) -> str | None:
    for crop_id in crop_ids:
        if crop_id not in places:
            return str(crops.not_found(crop_id))
    first, second = (places[crop_id] for crop_id in crop_ids)
    if first.site_id != second.site_id:
        return "The crops are from two sites, which share no identities. Pair crops of one site."
    if first.track_key == second.track_key:
        return "Both are one crop or one track, which is one person. Pair two tracks."
    return None
