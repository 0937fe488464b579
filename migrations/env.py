"""Run the migrations on the connection that is passed in, or else on SPRED_HOME's catalogue."""

from alembic import context
from sqlalchemy import Connection, create_engine

from spred_reid.catalog import journal
from spred_reid.catalog.tables import metadata


def _is_ours(name: str | None, kind: str, _parents: object) -> bool:
    return kind != "table" or name not in journal.metadata.tables


def run(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, include_name=_is_ours)
    with context.begin_transaction():
        if connection.dialect.name == "sqlite":
            # The driver begins no transaction for DDL, so a kill would leave half a schema.
            connection.exec_driver_sql("BEGIN")
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    from spred_reid.service.settings import Settings

    with create_engine(Settings().url_of("catalog.db")).begin() as own:
        run(own)
