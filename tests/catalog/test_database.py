import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from spred_reid.catalog import journal
from spred_reid.catalog.tables import REVISION, metadata
from spred_reid.common.errors import ReidError
from support import reopen


def test_the_migrations_build_the_declared_schema(anywhere):
    with anywhere.database.read() as connection:
        both = [metadata] if anywhere.database.embedded else [metadata, journal.metadata]
        assert compare_metadata(MigrationContext.configure(connection), both) == []
        assert MigrationContext.configure(connection).get_current_revision() == REVISION


def test_a_newer_catalogue_is_refused(anywhere):
    with anywhere.database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ReidError, match="newer spred-reid"):
        reopen(anywhere)


def test_the_home_folder_is_private(anywhere):
    assert anywhere.settings.home.stat().st_mode & 0o077 == 0
