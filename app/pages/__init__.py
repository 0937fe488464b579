"""The browser pages: rendered here, and enlivened by htmx and a few small scripts."""
