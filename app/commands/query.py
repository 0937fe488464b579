"""The commands that search the gallery and measure a release's accuracy."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Case, Json, Reason, out


def query(
    image: Annotated[list[Path], typer.Argument(help="One or more crops of one person.")],
    k: Annotated[int, typer.Option("-k", min=1, max=1000, help="How many crops to return.")] = 10,
    site: Annotated[
        list[str] | None, typer.Option(help="Search only this site. May be repeated.")
    ] = None,
    camera: Annotated[
        list[str] | None, typer.Option(help="Search only this camera. May be repeated.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="The earliest capture time.")] = None,
    until: Annotated[
        str | None, typer.Option(help="The latest capture time. A date covers its whole day.")
    ] = None,
    seen_camera: Annotated[str | None, typer.Option(help="The camera that took the crops.")] = None,
    seen_site: Annotated[
        str | None, typer.Option(help="Its site, if several have a camera of that name.")
    ] = None,
    seen_at: Annotated[str | None, typer.Option(help="When it took them.")] = None,
    rerank: Annotated[
        bool, typer.Option(help="Use tracks, neighbours and time, or else each crop's cosine.")
    ] = True,
    group: Annotated[
        Literal["track"] | None, typer.Option(help="Return the best crop of each track.")
    ] = None,
    case: Case = None,
    reason: Reason = None,
    json: Json = False,
) -> None:
    """Rank the stored crops by likeness to a person."""
    from spred_reid.formats.files import read_file
    from spred_reid.indexer.images import MAX_BYTES
    from spred_reid.service.gallery.live import LiveGallery
    from spred_reid.service.gallery.query import Query
    from spred_reid.service.gallery.search import search

    images = [(str(path), read_file(path, MAX_BYTES + 1)) for path in image]
    asked = Query(
        images,
        k=k,
        sites=site or (),
        cameras=camera or (),
        since=since,
        until=until,
        rerank=rerank,
        group=group,
        case=case,
        reason=reason,
        seen_camera=seen_camera,
        seen_site=seen_site,
        seen_at=seen_at,
    )
    installation = terminal.open_installation()
    ranking = search(LiveGallery(installation, once=True), asked, installation)
    if json:
        return terminal.print_json(ranking)
    terminal.print_table(
        ["rank", "score", "crop", "file", "site", "camera", "captured", "identity"],
        [
            (
                m.rank,
                f"{m.score:.3f}",
                m.crop_id,
                m.file,
                m.site,
                m.camera,
                m.captured_at,
                m.identity,
            )
            for m in ranking.matches
        ],
    )
    out.print(f"{ranking.verdict}, among {ranking.searched} crops; release {ranking.release}.")
    if ranking.reason:
        out.print(ranking.reason)
    if ranking.searched and (left_out := str(ranking.left_out)):
        out.print(left_out)
    return None


def evaluate(
    queries: Annotated[Path, typer.Argument(metavar="QUERY.csv", help="The crops to search with.")],
    gallery: Annotated[
        Path, typer.Argument(metavar="GALLERY.csv", help="The crops to search among.")
    ],
    release: Annotated[
        int | None,
        typer.Option(min=1, max=2**63 - 1, help="The release to score. By default, the live one."),
    ] = None,
    json: Json = False,
) -> None:
    """Score a release on manifests with the columns file, camera and identity. Stores nothing."""
    from spred_reid.service.evaluation.test_set import evaluate

    installation = terminal.open_installation()
    with terminal.progress() as report:
        result = evaluate(installation, queries, gallery, release_id=release, report=report)
    if json:
        return terminal.print_json(result)
    out.print(
        f"Release {result.release}: mAP {result.mean_average_precision:.1f}, Rank-1 "
        f"{result.rank1:.1f} over {result.queries} queries, by appearance alone. Skipped "
        f"{result.skipped} with no true match in another camera."
    )
    searches = {"for a photo": result.search, "with camera and time": result.search_with_time}
    for words, found in searches.items():
        if found:
            out.print(
                f"The default search, {words}: mAP {found.mean_average_precision:.1f}, "
                f"Rank-1 {found.rank1:.1f}."
            )
    return None
