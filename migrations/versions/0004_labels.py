"""Tell stated labels from those that answers made, and let a track's name recur."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

# A standing *same* pair that ties a track to the identity out of which someone later took it.
_OUTLIVED = """
    WITH standing AS (
        SELECT coalesce(track_id, -crop_id) AS track_key, labels.* FROM labels
        WHERE id IN (SELECT max(id) FROM labels GROUP BY coalesce(track_id, -crop_id))
    )
    SELECT pairs.id FROM pairs
    JOIN standing AS gone ON gone.track_key = pairs.{gone}
    JOIN standing AS stayed ON stayed.track_key = pairs.{stayed}
    WHERE pairs.stands AND pairs.same AND pairs.created_at <= gone.created_at
        AND gone.identity_id IS NULL AND gone.cause <> 'undo'
        AND gone.previous_id = stayed.identity_id
"""


def upgrade() -> None:
    _upgrade_statements()
    if op.get_bind().dialect.name == "sqlite":
        _rebuild_tracks()
    else:
        op.drop_constraint("uq_tracks_batch_id_camera_id_name", "tracks")
    op.add_column("tracks", sa.Column("source", sa.Text))
    op.create_index(
        "ix_tracks_batch_id_camera_id_name", "tracks", ["batch_id", "camera_id", "name"]
    )


def _upgrade_statements() -> None:
    # Every label so far counts as stated, so that each identity stays exactly as it is.
    op.drop_index("ix_labels_pair_id", "labels")
    op.alter_column("labels", "pair_id", new_column_name="stated_id")
    op.execute("UPDATE labels SET stated_id = identity_id")
    op.create_index("ix_labels_stated_id", "labels", ["stated_id"])

    op.add_column(
        "pairs", sa.Column("undone", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("pairs", sa.Column("cause", sa.Text, nullable=False, server_default="label"))
    op.create_index("ix_pairs_high", "pairs", ["high"])
    for gone, stayed in (("low", "high"), ("high", "low")):
        outlived = _OUTLIVED.format(gone=gone, stayed=stayed)
        op.execute(f"UPDATE pairs SET stands = FALSE, undone = TRUE WHERE id IN ({outlived})")


def _rebuild_tracks() -> None:
    """Drop the unique constraint in SQLite, which can do so only by making the table anew.

    Dropping the table would cascade to every tracked crop. So its rows first get ids that nothing
    refers to, with the checks put off until the transaction ends. Its counter is kept as well.
    """
    op.execute("PRAGMA defer_foreign_keys = ON")
    op.execute("CREATE TABLE old_tracks AS SELECT * FROM tracks")
    op.execute("UPDATE sqlite_sequence SET name = 'kept' WHERE name = 'tracks'")
    op.execute("UPDATE tracks SET id = -id")
    op.drop_table("tracks")
    op.create_table(
        "tracks",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("batch_id", ID, nullable=False),
        sa.Column("camera_id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name="fk_tracks_batch_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["camera_id"], ["cameras.id"], name="fk_tracks_camera_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_tracks"),
        sqlite_autoincrement=True,
    )
    op.execute("UPDATE sqlite_sequence SET name = 'tracks' WHERE name = 'kept'")
    op.execute("INSERT INTO tracks SELECT * FROM old_tracks")
    op.drop_table("old_tracks")
