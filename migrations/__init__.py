"""Every change to the catalogue's schema, for Alembic."""
