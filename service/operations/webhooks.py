"""Tell a URL how updates ended and which cameras fell silent, signed as Standard Webhooks."""

import base64
import hmac
import json
from datetime import datetime, timedelta
from typing import Any

import httpx2
import structlog
from sqlalchemy import Connection

from spred_reid.catalog import updates, webhook_outbox
from spred_reid.catalog.webhook_outbox import Event
from spred_reid.common.times import now
from spred_reid.service.crops import cameras
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
from spred_reid.service.updates import schedule
from spred_reid.service.updates.summary import summarise

_NEWS = timedelta(days=1)  # A webhook that has just been set is not told of older updates.
_LATE = timedelta(minutes=30)
_TIMEOUT = 20  # seconds, which is less than the wait before the first retry
_log = structlog.get_logger()

Noticed = dict[str, tuple[str, dict[str, Any]]]


def deliver(installation: Installation) -> None:
    """Send the events that are due.

    They are derived from the catalogue, so a crash loses none and two servers send each once.
    """
    database, settings = installation.database, installation.settings
    with database.read() as connection:
        noticed = _about_updates(connection, settings) | _about_cameras(connection, settings)
        if not (webhook_outbox.unknown(connection, noticed) or webhook_outbox.next_due(connection)):
            return
    while True:
        with database.write() as connection:
            webhook_outbox.add(connection, noticed)
            event = webhook_outbox.attempt(connection)
        if event is None:
            return
        if _send(event, settings):
            with database.write() as connection:
                webhook_outbox.mark_sent(connection, event)


def _about_updates(connection: Connection, settings: Settings) -> Noticed:
    noticed: Noticed = {}
    for update in updates.page(connection, before=None, limit=100):
        ending = "failed" if update.state == "failed" or update.abandoned else update.outcome
        if ending not in {None, "skipped"} and (update.finished_at or now()) > now() - _NEWS:
            data = {"update": update.id, "release": update.release_id, "reason": update.reason}
            data["summary"] = summarise(connection, update)
            noticed[f"update-{update.id}"] = f"update.{ending}", data
    if settings.schedule != "off":
        due = schedule.last_due(settings, now() - _LATE)
        reason = _why_missed(updates.latest(connection, scheduled_for=due), due)
        if reason and schedule.in_use_before(connection, due):
            data = {"scheduled_for": due.isoformat(), "reason": reason}
            noticed[f"missed-{due:%Y%m%dT%H%M%S}"] = "update.missed", data
    return noticed


def _why_missed(run: updates.Update | None, due: datetime) -> str | None:
    if run is None:
        return "No server was running, or another update was waiting."
    if run.state == "queued" and run.heartbeat_at is None:
        return "No worker took it."
    if run.created_at > due + _LATE:
        return f"Nothing started it in time. Update {run.id} has been started to catch up."
    return None


def _about_cameras(connection: Connection, settings: Settings) -> Noticed:
    return {
        f"silent-{camera.id}-{camera.last_seen:%Y%m%dT%H%M%S}": (
            "camera.silent",
            {"site": camera.site, "camera": camera.name, "last_seen": camera.last_seen.isoformat()},
        )
        for camera in cameras.silent(connection, settings)
        if camera.last_seen
    }


def _send(event: Event, settings: Settings) -> bool:
    message = {"type": event.type, "timestamp": event.created_at.isoformat(), "data": event.data}
    body, sent_at = json.dumps(message), int(now().timestamp())
    digest = hmac.digest(settings.webhook_key, f"{event.name}.{sent_at}.{body}".encode(), "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": event.name,
        "webhook-timestamp": str(sent_at),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    try:
        url = str(settings.webhook_url)
        httpx2.post(url, content=body, headers=headers, timeout=_TIMEOUT).raise_for_status()
    except httpx2.HTTPError as error:
        # The error's message is not logged, because it holds the URL and so perhaps a token.
        status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else None
        _log.warning("webhook failed", id=event.name, cause=status or type(error).__name__)
        return False
    return True
