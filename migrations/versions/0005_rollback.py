"""Set single crops aside, mark releases that were live, and give each site its own batch names."""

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
    op.create_index("ix_release_batches_batch_id", "release_batches", ["batch_id"])
    if op.get_bind().dialect.name == "sqlite":
        _rebuild_batches()
    else:
        op.drop_constraint("uq_batches_name", "batches")
        op.create_unique_constraint("uq_batches_name_site_id", "batches", ["name", "site_id"])


def _add_was_live() -> None:
    """The index gate is measured just before a swap, so passing it marks those that went live."""
    op.add_column(
        "releases", sa.Column("was_live", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    releases = sa.table(
        "releases", sa.column("id"), sa.column("gates", sa.JSON), sa.column("was_live", sa.Boolean)
    )
    for release_id, gates, _ in op.get_bind().execute(releases.select()).all():
        if any(gate["name"] == "index" and gate["passed"] for gate in gates):
            op.execute(releases.update().where(releases.c.id == release_id).values(was_live=True))


def _rebuild_batches() -> None:
    """Change the unique constraint in SQLite, which can do so only by making the table anew.

    Dropping a table deletes its rows, and that would cascade to every crop. Foreign keys cannot be
    switched off inside a transaction, but their checks can wait until it ends. So the rows first
    get ids that nothing refers to, and the new table then gets the real ids back.
    """
    op.execute("PRAGMA defer_foreign_keys = ON")
    op.execute("CREATE TABLE old_batches AS SELECT * FROM batches")
    op.execute("UPDATE sqlite_sequence SET name = 'kept' WHERE name = 'batches'")
    op.execute("UPDATE batches SET id = -id")
    op.drop_table("batches")
    op.create_table(
        "batches",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("site_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("use", sa.Text(), nullable=False),
        sa.Column("set_aside", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["site_id"], ["sites.id"], name="fk_batches_site_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_batches"),
        sa.UniqueConstraint("name", "site_id", name="uq_batches_name_site_id"),
        sqlite_autoincrement=True,
    )
    # The counter comes back too, so that the id of a deleted batch is never used again.
    op.execute("UPDATE sqlite_sequence SET name = 'batches' WHERE name = 'kept'")
    op.execute("INSERT INTO batches SELECT * FROM old_batches")
    op.drop_table("old_batches")
