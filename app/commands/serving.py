"""Running servers and workers, moving to many machines, and making keys."""

import os
import signal
import tempfile
from typing import Annotated, Literal

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, out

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
            os.environ["SPRED_CORES"] = str(-(settings.usable_cores // -workers))
        uvicorn.run(
            "spred_reid.app.api:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            timeout_worker_healthcheck=60,  # loading the native libraries holds a worker up
        )


def worker() -> None:
    """Run the updates that servers with SPRED_USE_WORKER queue."""
    from spred_reid.service.device import uses_gpu
    from spred_reid.service.logs import configure_logs
    from spred_reid.service.worker import work

    configure_logs()
    home = terminal.open_installation()
    uses_gpu(home.settings)  # fails now, and not at night, if CUDA is demanded and absent
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as for Ctrl-C
    work(home)


def move(json: Json = False) -> None:
    """Copy the installation in SPRED_HOME to the PostgreSQL, S3 store and Milvus that are set."""
    from spred_reid.service.move import move
    from spred_reid.service.settings import Settings

    with terminal.progress() as report:
        moved = move(Settings.load(), report)
    if json:
        return terminal.print_json(moved)
    return out.print(
        f"Copied {moved.files} files, {moved.rows} rows and {moved.vectors} vectors. "
        "SPRED_HOME still holds its own copies: delete them once all is well."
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
