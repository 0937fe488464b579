import io
from importlib.resources import files

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import text

from spred_reid.catalog.errors import ReidError
from spred_reid.catalog.tables import metadata
from support import reopen


def test_the_migrations_build_the_declared_schema(empty):
    with empty.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_migrations_compile_for_postgresql():
    sql = io.StringIO()
    options = {"as_sql": True, "output_buffer": sql}
    scripts = ScriptDirectory(str(files("spred_reid.migrations")))
    with Operations.context(MigrationContext.configure(dialect_name="postgresql", opts=options)):
        for script in reversed(list(scripts.walk_revisions())):
            script.module.upgrade()
    assert "CREATE TABLE crops (\n    id BIGSERIAL" in sql.getvalue()


def test_a_newer_catalogue_is_refused(empty):
    with empty.database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ReidError, match="newer spred-reid"):
        reopen(empty)


def test_the_home_folder_is_private(empty):
    assert empty.settings.home.stat().st_mode & 0o077 == 0
