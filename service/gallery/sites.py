"""Load what a release knows of each site: its cameras, its profile and its calibrations."""

from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import Connection

from spred_reid.catalog import cameras, embeddings, profiles, releases
from spred_reid.catalog.profiles import Fitted
from spred_reid.indexer.context.label_calibration import LabelCalibration
from spred_reid.indexer.context.profile import FEWEST_TRACKS, Profile
from spred_reid.indexer.context.ranking import Site
from spred_reid.indexer.context.time_calibration import TimeCalibration

_TIME_CALIBRATION = TypeAdapter(TimeCalibration)


class SiteLoader:
    """Reads a profile only when it has changed."""

    def __init__(self, release_id: int) -> None:
        self._release_id = release_id
        self._loaded: dict[int, Site] = {}

    def load(self, connection: Connection) -> list[Site]:
        fitted = profiles.of_release(connection, self._release_id)
        self._loaded = {
            one.id: self._loaded.get(one.id) or self._read(connection, one)
            for one in fitted.values()
        }
        by_labels = releases.get(connection, self._release_id).calibration or {}
        return [
            replace(
                self._loaded[fitted[name].id] if name in fitted else Site(name, ()),
                camera_ids=camera_ids,
                by_labels=LabelCalibration(**by_labels[name]) if name in by_labels else None,
            )
            for name, camera_ids in cameras.ids_by_site(connection).items()
        ]

    def _read(self, connection: Connection, fitted: Fitted) -> Site:
        arrays, cohort_ids = profiles.contents(connection, fitted.id)
        site = Site(fitted.site, (), profile := Profile.from_bytes(arrays) if arrays else None)
        # Only their ids are stored, so that erasing a crop leaves nothing of it here.
        block = embeddings.of_crops(connection, self._release_id, cohort_ids)
        if not (profile and fitted.calibration and block and len(block.crop_ids) >= FEWEST_TRACKS):
            return site
        return replace(
            site,
            cohort=profile.space.place(block.vectors, block.camera_ids),
            by_times=_TIME_CALIBRATION.validate_python(fitted.calibration),
        )
