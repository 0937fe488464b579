"""Keep a search profile and a calibration for each site, and the questions that are withdrawn."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column(
        "questions", sa.Column("withdrawn", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_table(
        "profiles",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("release_id", ID, nullable=False),
        sa.Column("site_id", ID, nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=False),
        sa.Column("crops", sa.BigInteger(), nullable=False),
        sa.Column("arrays", sa.LargeBinary(), nullable=True),
        sa.Column("cohort", sa.JSON(), nullable=False),
        sa.Column("calibration", sa.JSON(none_as_null=True), nullable=True),
        *(
            sa.ForeignKeyConstraint(
                [column], [target], name=f"fk_profiles_{column}", ondelete="CASCADE"
            )
            for column, target in {"release_id": "releases.id", "site_id": "sites.id"}.items()
        ),
        sa.PrimaryKeyConstraint("id", name="pk_profiles"),
        sa.UniqueConstraint("release_id", "site_id", name="uq_profiles_release_id_site_id"),
        sqlite_autoincrement=True,
    )
    op.execute("UPDATE releases SET indexed_change = 0")  # Milvus collections now hold tracks.
    _give_calibrations_their_site()


def _give_calibrations_their_site() -> None:
    """A calibration was pooled over the sites with held-out people. It holds if there was one."""
    connection = op.get_bind()
    releases = sa.table("releases", sa.column("id"), sa.column("calibration", sa.JSON(True)))
    labelled = "SELECT name FROM sites WHERE id IN (SELECT site_id FROM identities WHERE held_out)"
    sites = connection.scalars(sa.text(labelled)).all()
    for release_id, pooled in connection.execute(sa.select(releases)).all():
        by_site = {sites[0]: pooled} if pooled and len(sites) == 1 else None
        query = releases.update().where(releases.c.id == release_id)
        connection.execute(query.values(calibration=by_site))
