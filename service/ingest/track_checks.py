"""Find stored tracks that may join strangers."""

from spred_reid.service.installation import Installation


def suspects(installation: Installation) -> list[str]:
    """Describe them for the doctor."""
    return []
