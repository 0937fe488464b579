import pytest
from typer.testing import CliRunner

from spred_reid.app.cli import cli


@pytest.fixture
def command():
    """Give a function that runs a command in this process, where a test can set the clock."""

    def run(installation, *arguments, typed=None):
        settings = installation.settings.model_dump(include={"home", "retention_days"})
        environment = {f"SPRED_{k.upper()}": str(v) for k, v in settings.items() if v}
        return CliRunner().invoke(cli, arguments, input=typed, env=environment)

    return run
