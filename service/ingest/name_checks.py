"""Find stored names that differ only in their Unicode spelling or their spaces.

Earlier versions told such names apart. Labels and erasures have relied on that since, so they are
reported and never merged.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from spred_reid.catalog import batches, cameras, identities
from spred_reid.common import names
from spred_reid.service.installation import Installation

_MOST_LISTED = 50


def collisions(installation: Installation) -> list[str]:
    """Describe them for the doctor."""
    with installation.database.read() as connection:
        sites = batches.site_names(connection)
        known = [(camera.site, camera.name) for camera in cameras.every(connection)]
        people = identities.names_in_use(connection)
    notes = [
        f"The sites {alike} look alike, and are kept apart. Send to only one of them from now on."
        for _, alike in _alike(("", site) for site in sites)
    ]
    notes += [
        f"The cameras {alike} at site {site!r} look alike, and are kept apart. Rename one on the "
        "Cameras page."
        for site, alike in _alike(known, fold=True)
    ]
    notes += [
        f"The identities {alike} at site {site!r} look alike, and are kept apart. Merge or rename "
        "them on the Identities page."
        for site, alike in _alike(people)
    ]
    if (more := len(notes) - _MOST_LISTED) > 0:
        notes[_MOST_LISTED:] = [f"{more} more sets of names look alike. Mend these to see them."]
    return notes


def _alike(named: Iterable[tuple[str, str]], *, fold: bool = False) -> Iterator[tuple[str, str]]:
    """Give each site with some of its names, written so that their difference shows."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for site, name in named:
        groups[site, names.normal(name.casefold() if fold else name)].append(name)
    for (site, _), group in groups.items():
        if len(group) > 1:
            yield site, " and ".join(map(ascii, group))
