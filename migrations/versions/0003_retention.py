"""Remember the last trusted reading of the clock, and the cameras whose crops came too old."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("head", sa.Column("clock_at", sa.DateTime))
    op.add_column("head", sa.Column("clock_boot", sa.Text))
    op.add_column("head", sa.Column("clock_uptime", sa.Float))
    op.add_column("head", sa.Column("clock_crop_id", sa.BigInteger))
    head = sa.table("head", sa.column("clock_at", sa.DateTime))
    op.execute(head.update().values(clock_at=datetime.now(UTC).replace(tzinfo=None)))
    op.create_table(
        "late_cameras",
        sa.Column("camera_id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.ForeignKeyConstraint(
            ["camera_id"], ["cameras.id"], name="fk_late_cameras_camera_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("camera_id", name="pk_late_cameras"),
    )
