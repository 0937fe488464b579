"""Rank the gallery by likeness to a person."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import crops, tracks
from spred_reid.catalog.cameras import Camera
from spred_reid.catalog.tracks import Span
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.context import verdict
from spred_reid.indexer.context.label_calibration import Threshold
from spred_reid.indexer.context.ranking import Basis, Ranked, Search
from spred_reid.indexer.context.scoring import Subject
from spred_reid.indexer.context.verdict import Decision, Verdict
from spred_reid.indexer.index import Filter, Index
from spred_reid.service.crops import cameras
from spred_reid.service.gallery.live import Gallery, LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.installation import Installation

MAX_GROUPED = 16_000
"""Tracks are sought among this many of the nearest crops, at most."""
_END_OF_TIME = 1e12  # epoch seconds, later than any date


@dataclass(frozen=True)
class Match(crops.Crop):
    rank: int
    score: float
    """The ranking is ordered by this."""
    cosine: float
    """The likeness of this crop alone. It equals the score when re-ranking is off."""
    basis: list[Basis]
    """What the score rests on, besides the crop's own looks."""
    likely: bool
    """Whether a `match` verdict rests on it."""
    span: Span | None
    """The size and duration of the crop's whole track, when results are grouped by track."""


class LeftOut(BaseModel):
    """How many crops of the chosen cameras the time filter kept out of a search."""

    undated: int = 0
    other_times: int = 0

    def __str__(self) -> str:
        counts = {"with no capture time": self.undated, "captured at other times": self.other_times}
        parts = [f"{count:,} {kind}" for kind, count in counts.items() if count]
        return f"The time filter left out crops: {' and '.join(parts)}." if parts else ""


class Ranking(BaseModel):
    release: int
    verdict: Verdict
    reason: str | None
    """Why the verdict is `uncalibrated`, if it is."""
    standing: float | None
    """How far the best results stand out. The verdict compares this with the threshold."""
    threshold: Threshold | None
    searched: int
    left_out: LeftOut
    matches: list[Match]
    silent_cameras: list[Camera]
    """The chosen cameras that have stopped sending, after a `no_match` or an empty search."""


def search(live: LiveGallery, query: Query, caller: Installation) -> Ranking:
    """Search the sites that the caller may see, and record the search before returning it."""
    asked, gallery = query.for_the_record(caller), live.current()
    only, scope = query.filters(caller)
    subject = query.subject(caller, gallery, busy=live.busy)
    found, ranked = _rank(gallery, subject, query, only, scope)
    left_out = _left_out(gallery.index, subject.vector, only, found.hits.searched)
    decision = verdict.decide(found, caller.settings.false_match_rate)
    with caller.database.read() as connection:
        matches = _matches(connection, ranked, query, decision.likely)
        unsure = decision.verdict == "no_match" or not found.hits.searched
        quiet = cameras.silent(connection, caller.settings) if unsure else []
    caller.record(
        "searched", **asked, release=gallery.release.id, crops=[match.crop_id for match in matches]
    )
    best = decision.trial
    return Ranking(
        release=gallery.release.id,
        verdict=decision.verdict,
        reason=_why_uncalibrated(decision, found.hits.searched, left_out),
        standing=round(best.standing, 5) if best else None,
        threshold=best.threshold if best else None,
        searched=found.hits.searched,
        left_out=left_out,
        matches=matches,
        silent_cameras=[c for c in quiet if only.camera_ids is None or c.id in only.camera_ids],
    )


def _rank(
    gallery: Gallery, subject: Subject, query: Query, only: Filter, scope: Filter
) -> tuple[Search, Ranked]:
    wanted = query.k * (8 if query.group else 1)
    while True:
        found = Search(gallery.index, gallery.sites, subject, wanted, only, scope)
        ranked = found.in_context if query.rerank else found.by_cosine
        if query.group:
            ranked = ranked.best_of_each_track()
        fetched = len(found.hits.rows)
        if len(ranked.rows) >= query.k or not wanted <= fetched < MAX_GROUPED:
            return found, ranked
        wanted = min(4 * fetched, MAX_GROUPED)


def _why_uncalibrated(decision: Decision, searched: int, left_out: LeftOut) -> str | None:
    if sites := decision.uncalibrated:
        return (
            f"At {' and '.join(map(repr, sites))} a match cannot yet be told from a lookalike. "
            "Send a few hundred tracks with their capture times, or label more people there."
        )
    if searched:
        return None
    if counts := str(left_out):
        return f"Nothing was searched. {counts} Widen or remove it."
    return (
        "Nothing was searched, because those cameras have no searchable crop. New crops take a "
        "moment to become searchable, and a batch whose use is `train` never does."
    )


def _left_out(index: Index, vector: Vectors, only: Filter, searched: int) -> LeftOut:
    """Count what the time filter left out. The catalogue would have to scan every crop for it."""
    if only.since is None and only.until is None:
        return LeftOut()
    anytime = Filter(only.camera_ids)
    total = len(index) if only.camera_ids is None else index.search(vector, 1, anytime).searched
    dated = index.search(vector, 1, replace(anytime, until=_END_OF_TIME)).searched
    # The index may change between the counts, so a difference could come out negative.
    return LeftOut(undated=max(0, total - dated), other_times=max(0, dated - searched))


def _matches(
    connection: Connection, ranked: Ranked, query: Query, likely: Collection[int]
) -> list[Match]:
    """Describe the best k, less any that have been erased meanwhile."""
    rows = ranked.rows[: query.k]
    present, keys = crops.describe(connection, rows.crop_ids.tolist()), rows.track_keys.tolist()
    spans = tracks.spans(connection, keys) if query.group else {}
    found = [(n, present[i]) for n, i in enumerate(rows.crop_ids.tolist()) if i in present]
    return [
        Match(
            **vars(crop),
            rank=rank,
            score=round(float(ranked.scores[place]), 5),
            cosine=round(float(ranked.cosines[place]), 5),
            basis=ranked.basis(place),
            likely=crop.crop_id in likely,
            span=spans.get(keys[place], Span(1, crop.captured_at, crop.captured_at))
            if query.group
            else None,
        )
        for rank, (place, crop) in enumerate(found, start=1)
    ]
