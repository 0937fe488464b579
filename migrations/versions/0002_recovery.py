"""Give the installation a lasting id, and let the catalogue note how long the audit log is."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("head", sa.Column("installation", sa.Text(), nullable=False, server_default=""))
    op.add_column(
        "head", sa.Column("audited_through", sa.BigInteger(), nullable=False, server_default="0")
    )
    # Earlier backups of this catalogue carry the same name, so they migrate to the same id.
    op.execute("UPDATE head SET installation = name")
