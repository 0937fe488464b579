"""The HTTP application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import structlog
from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from spred_reid.app import problems
from spred_reid.app.admission import Queue
from spred_reid.app.auth import STATIC, Guard
from spred_reid.app.inputs import Schema, close_request_schemas
from spred_reid.app.metrics import Metrics, Timing
from spred_reid.app.pages.html import ASSETS
from spred_reid.app.routers import ROUTERS
from spred_reid.app.scheduler import start_scheduler
from spred_reid.app.strictness import Strictness
from spred_reid.service.device import uses_gpu
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.refresher import Refresher
from spred_reid.service.installation import Installation
from spred_reid.service.logs import configure_logs
from spred_reid.service.operations.status import status
from spred_reid.service.privacy import ledger
from spred_reid.service.settings import Settings


def create_app(settings: Settings | None = None) -> FastAPI:
    configure_logs()
    installation = Installation(settings or Settings.load())
    live = LiveGallery(installation)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        # A crash, or files put back by hand, may have brought erased crops back.
        ledger.replay(installation, wait=False)
        # This also loads the live release, so that the first query does not wait for it.
        now = status(live, installation)
        threadpool_limits(1, "blas")  # Its idle threads would spin on cores that queries need.
        log = structlog.get_logger()
        log.info("ready", release=now.release, device=now.device, next_update=now.next_update)
        for warning in now.warnings:
            log.warning(warning)
        refresher, scheduler = Refresher(live), start_scheduler(installation)
        refresher.start()
        yield
        scheduler.shutdown()
        refresher.stop()
        installation.audit_writer.flush()

    failure = {"content": {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}}}
    app = FastAPIOffline(
        title="spred-reid",
        version=version("spred-reid"),
        summary="Person re-identification that improves every night from a few labels.",
        redoc_url=None,
        static_url=STATIC,
        swagger_ui_parameters={"validatorUrl": None},  # It would call a public validator.
        responses={"default": {"description": "The cause and the remedy.", **failure}},
        telemetry={"tracing": False, "metrics": False, "logs": False},
        dependencies=[Depends(Strictness())],
        lifespan=lifespan,
    )
    _publish_strictness(app)
    app.state.live, app.state.metrics = live, Metrics(live)
    settings = installation.settings
    # One query more than there are cores keeps them all busy. Queries that wait on a GPU or on
    # Milvus leave their cores idle, so more of those run at once.
    waits = settings.milvus_url or uses_gpu(settings, "onnxruntime")
    at_once = (4 if waits else 1) * settings.usable_cores + 1
    app.state.queue = Queue(at_once, settings.max_waiting_queries)
    app.state.turns = {}
    for router in ROUTERS:
        app.include_router(router)
    app.mount(ASSETS, StaticFiles(packages=[("spred_reid.app.pages", "static")]))
    problems.install(app)
    app.add_middleware(Guard, installation=installation)
    app.add_middleware(Timing, metrics=app.state.metrics)
    return app


def _publish_strictness(app: FastAPI) -> None:
    """Make /openapi.json say that unknown fields are refused."""
    generate = app.openapi

    def openapi() -> Schema:
        close_request_schemas(document := generate())
        return document

    app.openapi = openapi  # type: ignore[method-assign]
