"""Set crops aside one by one, and remember which releases have been live."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "rolled_back_crops",
        sa.Column("crop_id", ID, nullable=False),
        sa.ForeignKeyConstraint(
            ["crop_id"], ["crops.id"], name="fk_rolled_back_crops_crop_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("crop_id", name="pk_rolled_back_crops"),
    )
    _add_was_live()


def _add_was_live() -> None:
    """The index gate is measured just before a swap, so passing it marks those that went live."""
    was_live = sa.Column("was_live", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("releases", was_live)
    releases = sa.table(
        "releases", sa.column("id"), sa.column("gates", sa.JSON), sa.column("was_live", sa.Boolean)
    )
    for release_id, gates in op.get_bind().execute(sa.select(releases.c["id", "gates"])).all():
        if any(gate["name"] == "index" and gate["passed"] for gate in gates):
            op.execute(releases.update().where(releases.c.id == release_id).values(was_live=True))
