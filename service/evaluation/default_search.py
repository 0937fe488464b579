"""Score the search that users get by default, on a test set that is taken as one site."""

from collections.abc import Iterator

import numpy as np

from spred_reid.common.progress import Meter
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.context.ranking import Search, Site
from spred_reid.indexer.context.scoring import NOWHERE, Subject
from spred_reid.indexer.index import Rows
from spred_reid.indexer.indexes.local import LocalIndex
from spred_reid.indexer.travel import TrackTimes


class DefaultSearch:
    def __init__(self, gallery: Rows) -> None:
        """The gallery's crop ids must be its row numbers. The profile is fitted on it alone."""
        self._vectors = gallery.vectors.astype(np.float32)
        self._index = LocalIndex(gallery.vectors.shape[1])
        self._index.add([gallery])
        profile = Profile.fit(gallery)
        self._site = Site("test", np.unique(gallery.camera_ids).tolist(), profile)

    def scores(self, queries: Rows, meter: Meter, *, with_time: bool) -> Iterator[Vectors]:
        """Give each query's score for every crop. Those that a search leaves out go by cosine."""
        for query in (queries[row : row + 1] for row in range(len(queries))):
            seen = TrackTimes(query.camera_ids, query.times, query.times) if with_time else NOWHERE
            subject = Subject(query.vectors.astype(np.float32), seen)
            ranked = Search(self._index, [self._site], subject, 0).in_context
            scores = self._vectors @ subject.vector - 1
            scores[ranked.rows.crop_ids] = np.arange(len(ranked.rows), 0, -1)
            meter.advance(1)
            yield scores
