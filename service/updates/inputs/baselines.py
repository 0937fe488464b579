"""The older releases that a candidate is also compared with, so that small losses cannot add up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from sqlalchemy import Connection

from spred_reid.catalog import releases
from spred_reid.catalog.releases import Release
from spred_reid.service.evaluation.gates import Gate


@dataclass(frozen=True)
class Baselines:
    """The live release is never among them, and neither is one whose weights are gone."""

    overall: Release | None
    """For the sites that tonight's crops come from."""
    by_site: Mapping[str, Release]
    """For the others: the last release that learned from each."""

    @classmethod
    def of(cls, connection: Connection, lineage: Sequence[Release]) -> Self:
        """`lineage` is the live release and its ancestors, newest first."""
        usable = {release.id: release for release in lineage[1:] if release.files}
        overall = next((release.id for release in lineage if _sets_the_mark(release)), 0)
        last = releases.last_to_learn(connection, [release.id for release in lineage])
        return cls(usable.get(overall), {s: usable[i] for s, i in last.items() if i in usable})

    @property
    def ids(self) -> set[int]:
        return {release.id for release in (self.overall, *self.by_site.values()) if release}


def _sets_the_mark(release: Release) -> bool:
    """A release does if it surely beat the baseline before it, or if no gate had to pass it."""
    improves = next(Gate(**gate) for gate in release.gates if gate["name"] == "improves")
    return not improves.passed or not improves.intervals or improves.intervals[-1].lower > 0
