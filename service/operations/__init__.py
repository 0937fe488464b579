"""Running an installation: backups, the doctor, status, webhooks and moving to a cluster."""
