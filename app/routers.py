"""The routers of the API and of the pages."""

from spred_reid.app.pages import home, label, operations
from spred_reid.app.pages import identities as identity_pages
from spred_reid.app.pages import privacy as privacy_pages
from spred_reid.app.pages import search as search_page
from spred_reid.app.routes import (
    annotation,
    batches,
    cameras,
    crops,
    health,
    identities,
    labels,
    privacy,
    releases,
    search,
    updates,
)

_API = (
    search,
    batches,
    crops,
    labels,
    annotation,
    identities,
    cameras,
    updates,
    releases,
    privacy,
    health,
)
_PAGES = (home, search_page, label, identity_pages, operations, privacy_pages)
ROUTERS = [module.router for module in (*_API, *_PAGES)]
