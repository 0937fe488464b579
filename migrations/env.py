"""Runs on the connection that the product passes in, or on SPRED_HOME's for `alembic` itself."""

from alembic import context
from sqlalchemy import Connection, create_engine

from spred_reid.catalog.tables import metadata


def run(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata)
    with context.begin_transaction():
        if connection.dialect.name == "sqlite":
            # The driver begins no transaction for DDL, so a kill would leave half a schema.
            connection.exec_driver_sql("BEGIN")
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    from spred_reid.service.settings import Settings

    with create_engine(Settings().catalog_url).begin() as own:
        run(own)
