import pytest
from sqlalchemy import JSON

from spred_reid.catalog import releases, tables, updates
from support import noise, put


@pytest.fixture
def installation(anywhere):
    """Eight crops, each from a camera of its own, and a release to hang questions on."""
    for crop_id in range(1, 9):
        put(anywhere, {"a.png": noise(crop_id)}, camera=f"c{crop_id}")
    with anywhere.database.write() as connection:
        blank = {
            c.name: c.type.python_type()
            for c in tables.releases.c
            if not c.nullable
            and c.name not in {"id", "created_at"}
            and not isinstance(c.type, JSON)
        }
        blank |= {c.name: [] for c in tables.releases.c if isinstance(c.type, JSON)}
        blank["update_id"] = updates.enqueue(connection, {}, None, claimed=True)
        releases.add(connection, [], releases.Known(0, 0), **blank)
    return anywhere
