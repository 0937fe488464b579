"""Pair labels that the identities disagree with, and settling which is right."""

from datetime import datetime

from pydantic import BaseModel

from spred_reid.catalog import crops, identities, pairs, statements
from spred_reid.catalog.crops import Crop
from spred_reid.catalog.labels import Why
from spred_reid.common.errors import NotFoundError
from spred_reid.service.installation import Installation


class Contradiction(BaseModel):
    id: int
    crops: tuple[Crop, Crop]
    same: bool | None
    """What the pair label says. The crops' identities say the opposite."""
    author: str
    created_at: datetime


def list_contradictions(
    installation: Installation, *, after: int, limit: int
) -> list[Contradiction]:
    with installation.database.read() as connection:
        found = pairs.contradicted(connection, after=after, limit=limit)
        shown = crops.describe(connection, [i for p in found for i in (p.first_id, p.second_id)])
    return [
        Contradiction(**vars(pair), crops=(shown[pair.first_id], shown[pair.second_id]))
        for pair in found
        if {pair.first_id, pair.second_id} <= shown.keys()
    ]


def settle(installation: Installation, pair_id: int, *, same: bool) -> None:
    """Make both agree: by merging two identities, or by taking the second crop out of one."""
    with installation.database.write() as connection:
        found = pairs.contradicted(connection, after=pair_id - 1, limit=1)
        if not found or (pair := found[0]).id != pair_id:
            raise NotFoundError(f"Contradiction {pair_id} is settled already. Take the next.")
        ends, why = (pair.first_id, pair.second_id), Why(installation.actor, "settling")
        installation.record("labelled", pairs=[(*ends, same)])
        known = {who for crop_id in ends if (who := identities.of_crop(connection, crop_id))}
        if same and len(known) == 2:
            target, source = sorted(known, key=lambda who: (who.automatic, who.id))
            statements.merge(connection, source, target, why)
        elif not same and len(known) == 1:
            statements.label(connection, [(pair.second_id, None)], why)
        statements.pair(connection, [(*ends, same)], why)
