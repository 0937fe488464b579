"""Starting and following updates."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from spred_reid.app.guard import allow
from spred_reid.app.routes.context import Home, Id
from spred_reid.service import update

router = APIRouter(prefix="/updates", tags=["updates"], dependencies=[allow()])


class Started(BaseModel):
    id: int


@router.post("", status_code=202)
def start(home: Home, response: Response, options: update.Options | None = None) -> Started:
    """Start an update, which waits its turn if another is running."""
    update_id = update.start(home, options or update.Options())
    response.headers["Location"] = f"/updates/{update_id}"
    return Started(id=update_id)


@router.get("/{update_id}")
def show(home: Home, update_id: Id) -> update.UpdateView:
    return update.show(home, update_id)
