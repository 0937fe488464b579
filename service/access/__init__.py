"""Who may come in, and the record of what they did: API keys and the audit log."""
