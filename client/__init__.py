"""A client for the HTTP API. It loads nothing but an HTTP library."""

from spred_reid.client.client import Client, ServerError

__all__ = ["Client", "ServerError"]
