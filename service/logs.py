"""Logs go to standard error, one event to a line."""

import sys

import structlog


def configure_logs() -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            # A plain traceback: the fancier ones print local variables, keys and images included.
            structlog.processors.format_exc_info,
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"]),
        ],
        # The stream is looked up each time, since a progress bar replaces it while it shows.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
