"""Prometheus metrics."""

import os
import time
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spred_reid.service.crops.cameras import CameraView
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.operations.status import status

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


class Metrics(Collector):
    """Request timings, summed over the workers, and the installation's state when scraped."""

    def __init__(self, live: LiveGallery) -> None:
        self._live = live
        self._registry = CollectorRegistry()
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        self.requests = Histogram(
            "spred_request_seconds",
            "Time to answer an HTTP request.",
            ["method", "route", "status"],
            registry=None if shared else self._registry,
        )
        if shared:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._registry.register(self)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = status(self._live, self._live.installation)
        yield GaugeMetricFamily("spred_live_release", "Its id, or 0.", now.release or 0)
        indexed = now.serving.indexed if now.serving else 0
        yield GaugeMetricFamily("spred_indexed_crops", "Crops that a query searches.", indexed)
        stored = GaugeMetricFamily("spred_stored", "Things in the catalogue.", labels=["kind"])
        for kind, count in now.counts.items():
            stored.add_metric([kind], count)
        yield stored
        if (age := now.release_age_seconds) is not None:
            yield GaugeMetricFamily("spred_live_release_age_seconds", "Since it was built.", age)
        yield GaugeMetricFamily("spred_warnings", "Warnings in /status.", len(now.warnings))
        yield from _of_cameras(now.cameras)
        if last := now.last_update:
            update = GaugeMetricFamily(
                "spred_last_update_timestamp_seconds",
                "When the latest update was queued, and how it stands.",
                labels=["state", "outcome"],
            )
            update.add_metric([last.state, last.outcome or ""], last.created_at.timestamp())
            yield update


def _of_cameras(cameras: Sequence[CameraView]) -> Iterator[GaugeMetricFamily]:
    gauges: list[tuple[str, str, Callable[[CameraView], float | None]]] = [
        ("crops", "Its stored crops.", lambda camera: camera.crops),
        (
            "last_crop_timestamp_seconds",
            "When its newest crop arrived.",
            lambda camera: camera.last_seen.timestamp() if camera.last_seen else None,
        ),
        ("drift", "How far its crops had moved at the last update.", lambda camera: camera.drift),
    ]
    for name, meaning, read in gauges:
        gauge = GaugeMetricFamily(f"spred_camera_{name}", meaning, labels=["site", "camera"])
        for camera in cameras:
            if (value := read(camera)) is not None:
                gauge.add_metric([camera.site, camera.name], value)
        yield gauge


class Timing:
    """Times every request under its route's template, so that the labels stay few."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, code = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal code
            code = message.get("status", code)
            await send(message)

        try:
            return await self._app(scope, receive, note_status)
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(method, route, code).observe(time.perf_counter() - start)
