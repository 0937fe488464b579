"""The commands that run a server or a worker."""

import os
import signal
import tempfile
from typing import Annotated

import typer

from spred_reid.app.commands import terminal

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
_STOP_SECONDS = 25  # Kubernetes kills a process 30 seconds after asking it to stop.


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="The number of server processes.")] = 1,
) -> None:
    """Serve the pages and the HTTP API, and run the nightly update."""
    import uvicorn

    from spred_reid.app.connections import ImpatientProtocol
    from spred_reid.service.device import uses_gpu

    # A bad setting should fail here, in a sentence, and not in each worker.
    settings = terminal.open_installation().settings
    if settings.device == "cuda":
        uses_gpu(settings, "onnxruntime")
    with tempfile.TemporaryDirectory(prefix="spred-metrics-") as shared:
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
            os.environ["SPRED_CORES"] = str(-(settings.usable_cores // -workers))
        uvicorn.run(
            "spred_reid.app.api:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http=ImpatientProtocol,
            access_log=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
            timeout_worker_healthcheck=60,  # Loading the native libraries holds a worker up.
        )


def worker() -> None:
    """Run the updates that servers with SPRED_USE_WORKER queue."""
    from spred_reid.app.scheduler import start_scheduler
    from spred_reid.service.device import JOBS, uses_gpu
    from spred_reid.service.updates.worker import work

    installation = terminal.open_installation()
    for runtime in JOBS:  # If CUDA is demanded and does not work, fail now and not at night.
        uses_gpu(installation.settings, runtime)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stop as cleanly as on Ctrl-C.
    start_scheduler(installation.used_by("system"), nightly=False)
    work(installation.used_by("system"))
