"""Releases once they are built: their reports, promotion and rollback."""
