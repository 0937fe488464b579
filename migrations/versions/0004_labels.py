"""Tell what people stated from what followed from their answers."""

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
