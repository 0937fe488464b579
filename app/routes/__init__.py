"""HTTP routes. Each checks a role and calls one operation."""
