"""Deal a data set's training crops into nights, hiding all but a few of their labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC

import numpy as np

from spred_reid.common.errors import InvalidInputError
from spred_reid.common.times import parse_time
from spred_reid.formats.datasets import Dataset
from spred_reid.formats.records import Entry

_LABELS_EACH = 2


@dataclass(frozen=True)
class Protocol:
    label_rate: float = 0.1
    labels: str | None = None
    """Take each set's labels-NAME.csv instead of drawing labels."""
    manifest: str | None = None
    """Take each set's train-NAME.csv instead of train.csv."""
    max_people: int | None = None
    nights: int = 1
    seed: int = 0

    def deal(self, dataset: Dataset) -> list[list[Entry]]:
        """Return each night's crops: by time if all have one, and otherwise by person."""
        entries, rng = dataset.part("train", self.manifest), np.random.default_rng(self.seed)
        needs_everyone = self.nights > 1 or self.max_people or (self.label_rate and not self.labels)
        if needs_everyone and not all(entry.identity for entry in entries):
            raise InvalidInputError(
                f"Not every training crop of {dataset.name} has an identity. Add the column to "
                "train.csv or add labels-all.csv, or name a sheet of labels with --labels."
            )
        people = sorted({str(entry.identity) for entry in entries})[: self.max_people]
        if len(people) < self.nights:
            raise InvalidInputError(f"{dataset.name} has too few people for {self.nights} nights.")
        night_of = dict(
            zip(people, (rng.permutation(len(people)) % self.nights).tolist(), strict=True)
        )
        entries = [entry for entry in entries if str(entry.identity) in night_of]
        numbers = self._by_time(entries) or [night_of[str(entry.identity)] for entry in entries]
        given = dataset.labels(self.labels) if self.labels else self._draw(entries, rng)
        nights: list[list[Entry]] = [[] for _ in range(self.nights)]
        for entry, number in zip(entries, numbers, strict=True):
            nights[number].append(replace(entry, identity=given.get(entry.file)))
        return nights

    def _by_time(self, entries: Sequence[Entry]) -> list[int] | None:
        """Give each crop's night, so that the nights are equally full and follow each other."""
        if not all(entry.captured_at for entry in entries):
            return None
        times = [parse_time(entry.captured_at or "", UTC).timestamp() for entry in entries]
        ends = np.quantile(times, np.arange(1, self.nights) / self.nights)
        return list(ends.searchsorted(times).tolist())

    def _draw(self, entries: Sequence[Entry], rng: np.random.Generator) -> dict[str, str]:
        """SPRED's split: two crops of every person, then others at random up to the rate."""
        if not self.label_rate:
            return {}
        floor = _LABELS_EACH * len({entry.identity for entry in entries})
        chance = (self.label_rate * len(entries) - floor) / max(len(entries) - floor, 1)
        seen: Counter[str | None] = Counter()
        labels = {}
        for entry in (entries[row] for row in rng.permutation(len(entries)).tolist()):
            seen[entry.identity] += 1
            if seen[entry.identity] <= _LABELS_EACH or rng.random() < chance:
                labels[entry.file] = str(entry.identity)
        return labels
