"""From images to vectors to rankings. Knows nothing of the database."""

import os

# Both are read when the native libraries load, so they must precede every import of them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
