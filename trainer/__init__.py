"""One lifelong step: label, learn, fuse, export. Knows nothing of the database.

`python -m spred_reid.trainer STAGE FOLDER` runs a stage on the job in FOLDER; `job` describes it.
"""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
