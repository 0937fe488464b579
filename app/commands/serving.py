"""Running the server, and making keys for it."""

import os
import tempfile
from typing import Annotated, Literal

import typer

from spred_reid.app.commands import terminal

keys = typer.Typer(help="Make API keys.", no_args_is_help=True)
Port = Annotated[int, typer.Option(min=1, max=65535)]


def serve(
    host: str = "127.0.0.1", port: Port = 8000, workers: Annotated[int, typer.Option(min=1)] = 1
) -> None:
    """Serve the HTTP API, and run the nightly update."""
    import uvicorn

    from spred_reid.service.device import uses_gpu

    # A bad setting should fail here, in a sentence, and not in each worker.
    settings = terminal.open_installation().settings
    if settings.device == "cuda":
        uses_gpu(settings)
    with tempfile.TemporaryDirectory(prefix="spred-metrics-") as shared:
        if workers > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        uvicorn.run(
            "spred_reid.app.api:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            timeout_worker_healthcheck=60,  # loading the native libraries holds a worker up
        )


@keys.command()
def create(
    name: str,
    role: Annotated[
        Literal["admin", "investigator", "annotator", "camera", "auditor"], typer.Option()
    ],
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from spred_reid.service import access

    print(access.create_key(terminal.open_installation(), name, role))
