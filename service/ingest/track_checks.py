"""Find stored tracks that may join strangers.

Earlier versions made one track of all that a batch and a camera had under one name. Labels, holds
and erasures have relied on those tracks since, so they are reported and never changed.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from spred_reid.catalog import crops, identities, tracks
from spred_reid.catalog.passes import LONG_GAP
from spred_reid.formats.sheets.cells import PLACEHOLDERS
from spred_reid.service.installation import Installation

_MOST_LISTED = 50
_CUT_FROM_A_FRAME = re.compile(r".*/\d{6}-[^/]+\.jpg")


def suspects(installation: Installation) -> list[str]:
    """Describe them for the doctor."""
    with installation.database.read() as connection:
        doubts = {
            frames[0].crop_id: doubt
            for name, frames in tracks.joined_by_name_alone(connection)
            if (doubt := _doubt(name, frames))
        }
        listed = crops.describe(connection, sorted(doubts)[:_MOST_LISTED])
        nobodies = identities.named(connection, PLACEHOLDERS)
    notes = [
        f"Track {crop.track!r} (crop {crop_id}, batch {crop.batch!r}, site {crop.site!r}, camera "
        f"{crop.camera!r}) {doubts[crop_id]}."
        for crop_id, crop in sorted(listed.items())
    ]
    if doubts:
        notes.append(
            f"{len(doubts)} tracks may join strangers, of which {len(listed)} are listed. A label "
            "or an erasure takes a whole track. To part one, run `spred-reid erase --crop ID "
            "--whole-tracks`, and ingest its files again."
        )
    return notes + [
        f"The identity {who.name!r} at site {who.site!r} may stand for nobody, and join strangers. "
        "If so, remove its crops from it on the Identities page."
        for who in nobodies
    ]


def _doubt(name: str, frames: Sequence[tracks.Frame]) -> str | None:
    if frames[1:] and name.rpartition("/")[2] in PLACEHOLDERS:
        return "has a name that stands for no track"
    dated = [frame.captured_at for frame in frames if frame.captured_at]
    times = sorted(dated if len(dated) == len(frames) else (frame.arrived_at for frame in frames))
    if (gap := max((b - a for a, b in pairwise(times)), default=LONG_GAP)) > LONG_GAP:
        return f"has a gap of {gap.total_seconds() / 3600:.1f} hours"
    cut = [frame.file for frame in frames if _CUT_FROM_A_FRAME.fullmatch(frame.file)]
    if any(b <= a or a.rpartition("/")[0] != b.rpartition("/")[0] for a, b in pairwise(cut)):
        return "seems to come from two recordings"
    return None
