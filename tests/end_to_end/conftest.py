import socket
from pathlib import Path

import pytest


@pytest.fixture
def production(request, tmp_path, monkeypatch):
    """Configure stores at a port of our own that refuses connections, so that any use fails."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        settings = {
            "home": str(tmp_path / "production"),
            "database_url": f"postgresql://{address}/production",
            "blob_url": "s3://production",
            "milvus_url": f"http://{address}",
            "milvus_token": "secret",
            "webhook_url": f"http://{address}",
            "webhook_secret": "a" * 32,
            "use_worker": "true",
            "retention_days": "0.000001",
            "require_reason": "true",
            "backbone": "tiny",
            "weights_dir": "weights",
        }
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")  # Otherwise a client would look for some elsewhere.
        if request.param == "file":
            Path("spred.toml").write_text("".join(f'{k} = "{v}"\n' for k, v in settings.items()))
        else:
            for name, value in settings.items():
                monkeypatch.setenv(f"SPRED_{name.upper()}", value)
        yield tmp_path / "production"
