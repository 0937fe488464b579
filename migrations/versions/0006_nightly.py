"""Record what a release is judged on without labels, and what it noticed of the cameras."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column(
        "releases", sa.Column("camera_checks", sa.JSON(), nullable=False, server_default="{}")
    )
    _create_list_of_crops("reserved_crops", "crop_id")
    _create_list_of_crops("comparisons", "query_id", "candidate_first_id", "live_first_id")


def _create_list_of_crops(table: str, *crop_columns: str) -> None:
    """A row belongs to a release, and goes when that or any of its crops does."""
    targets = {"release_id": "releases.id"} | dict.fromkeys(crop_columns, "crops.id")
    op.create_table(
        table,
        *(sa.Column(column, ID, nullable=False) for column in targets),
        *(
            sa.ForeignKeyConstraint(
                [column], [target], name=f"fk_{table}_{column}", ondelete="CASCADE"
            )
            for column, target in targets.items()
        ),
        sa.PrimaryKeyConstraint("release_id", crop_columns[0], name=f"pk_{table}"),
    )
    for column in crop_columns:
        op.create_index(f"ix_{table}_{column}", table, [column])
