"""An installation's three stores, and how they know that they belong together.

The catalogue, the journal and the stored files each carry the installation's id. The journal and
the files note how far the catalogue has come, and the catalogue notes how long the audit log is.
Each note is made after the fact, so a store that is behind a note has been replaced by an older
copy, whereas a crash only leaves a note behind.
"""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple

from sqlalchemy import URL, Connection, select, text, update

from spred_reid.catalog import counters, journal, packs
from spred_reid.catalog.blobs import Blobs
from spred_reid.catalog.database import REMEDIES, BrokenStoreError, Database
from spred_reid.catalog.tables import crops, head
from spred_reid.common.errors import ConflictError, StoreUnavailableError

_OWNER = "owner.json"
_HEAD = select(head.c.installation, head.c.change, head.c.audited_through, head.c.erased_through)
_OR_GO_ON = "If you have none that is new enough, `spred-reid accept-losses FILE` goes on without."
_MOVE = "If you have only just set SPRED_DATABASE_URL or SPRED_BLOB_URL, run `spred-reid move`."


class Progress(NamedTuple):
    """Which installation a catalogue belongs to, and how far it has come."""

    installation: str
    change: int
    audited_through: int = 0
    erased_through: int = 0


class Fault(NamedTuple):
    store: Literal["catalogue", "journal", "files"]
    kind: Literal["missing", "damaged", "stale", "foreign"]
    problem: str
    """The cause and the remedy."""


class Stores:
    """Creating this object connects to nothing and writes nothing."""

    def __init__(self, catalogue_url: URL, journal_url: URL, blobs: Blobs) -> None:
        self.catalogue = Database(catalogue_url, "catalogue")
        self.journal = Database(journal_url, "journal")
        self.blobs = blobs
        # A note that a power cut loses is only behind, so notes need not wait for the disk.
        self._notes = Database(journal_url, "journal", durable=False)
        if self.catalogue.embedded:  # In PostgreSQL, the two cannot be parted by accident.
            self.catalogue.before_commit = self._exchange_notes

    def open(self, *, outdated_too: bool) -> None:
        """Create the stores if none exists, and refuse any that do not belong together."""
        with self.catalogue.lock("open"):
            if faults := self.faults():
                raise BrokenStoreError(" ".join(fault.problem for fault in faults))
            if self.catalogue.revision() is None:
                self.catalogue.migrate()
            if not outdated_too:
                self.catalogue.require_current()
            if self.catalogue.is_current():
                self._join()

    def close(self) -> None:
        for database in (self.catalogue, self._notes, self.journal):
            database.close()

    def faults(self, *, thorough: bool = False) -> list[Fault]:
        """Return what is wrong, without changing anything. `thorough` reads every database page."""
        if damage := list(self._damage(thorough=thorough)):
            return damage
        # Each note is read before what it describes, so that no concurrent write looks like a loss.
        noted = self.journal_state()
        try:
            marked, reachable = self.marker(), True
        except StoreUnavailableError:
            # Keys and search need no files, and `require_files` guards every change to them.
            if thorough or not self.progress():
                raise
            marked, reachable = None, False
        ours = self.progress()
        if ours is None or not ours.change:
            lost = self._lost_catalogue(ours, noted, marked)
            return [lost] if lost else []
        if noted and marked and noted.installation == marked.installation != ours.installation:
            return [self._foreign("catalogue")]
        in_journal = self._journal_fault(ours, noted)
        in_files = self._files_fault(ours, marked) if reachable else None
        return list(dict.fromkeys(fault for fault in (in_journal, in_files) if fault))

    def progress(self) -> Progress | None:
        """Describe the catalogue at whatever revision it is, or return None if there is none."""
        if self.catalogue.revision() is None:
            return None
        with self.catalogue.read() as connection:
            row = connection.execute(text("SELECT * FROM head")).mappings().one()
        installation = row.get("installation", row["name"])
        audited = row.get("audited_through", 0)
        return Progress(installation, row["change"], audited, row["erased_through"])

    def journal_state(self) -> journal.State | None:
        if not self.journal.exists():
            return None
        with self.journal.read() as connection:
            return journal.state(connection)

    def marker(self) -> Progress | None:
        """Return what the stored files note of their catalogue, if the note can be read."""
        try:
            noted = json.loads(self.blobs.get(_OWNER) or b"")
            return Progress(str(noted["installation"]), int(noted["change"]))
        except ValueError, TypeError, KeyError:
            return None

    def mark_files(self, owner: Progress) -> None:
        noted = {"installation": owner.installation, "change": owner.change}
        self.blobs.put_note(_OWNER, json.dumps(noted).encode())

    def require_files(self) -> None:
        """Raise unless the stored files are this catalogue's, and it knows the newest of them."""
        marked = self.marker()
        with self.catalogue.read() as connection:
            ours = read_progress(connection)
        if fault := self._files_fault(ours, marked):
            raise BrokenStoreError(fault.problem)

    @contextmanager
    def before_storing(self) -> Iterator[Connection]:
        """Give the transaction that precedes new files, so that no older catalogue owns them."""
        self.require_files()
        with self.catalogue.write() as connection:
            yield connection
            ours = read_progress(connection)
        self.mark_files(ours)

    def advance(self) -> None:
        """Make an empty change that the stored files note, as before storing unreserved files."""
        with self.before_storing():
            pass

    def take_notes(self) -> None:
        """Bring the notes of the catalogue and the journal up to date."""
        with self.catalogue.begin() as connection:
            finish = self._exchange_notes(connection)
        finish()

    def admit(self, installation: str | None, origin: str, keys: Collection[str] | None) -> str:
        """Return the id that goes on once a backup is taken in, or "" if nothing states one.

        The backup is known by its installation, the first hash of its audit log, and its files,
        if they are wanted. A store of another installation that has ever held a crop is refused.
        """
        ours, noted = _unless_broken(self.progress), _unless_broken(self.journal_state)
        in_use = ours is not None and self._has_held_crops()
        journal_owner = self.journal_owner()
        # In the first format a restore changed the id, but the audit log has always gone on.
        same_log = bool(noted and origin and noted.origin == origin)
        owner = (same_log and journal_owner) or installation or ""
        if ours and in_use:
            owner = owner or ours.installation
            if ours.installation != owner:
                raise _occupied(f"The catalogue {self.catalogue.place}")
        if (
            noted
            and noted.in_use
            and not same_log
            and not (installation and journal_owner == owner)
        ):
            raise _occupied(f"The journal {self.journal.place}")
        if keys is not None and (stored := set(self.blobs.listing())):
            if marked := self.marker():
                theirs = marked.installation == owner
            else:
                known = _unless_broken(self._known) if in_use else None
                theirs = not stored.isdisjoint({*keys, *(known or ())})
            if not theirs:
                raise _occupied(f"The store of files {self.blobs.place}")
        return owner

    def journal_owner(self) -> str | None:
        """Return the journal's installation. In the first format, only the catalogue states it."""
        ours, noted = _unless_broken(self.progress), _unless_broken(self.journal_state)
        if noted and noted.installation:
            return noted.installation
        if ours and not ours.audited_through and self._has_held_crops():
            return ours.installation
        return None

    def _join(self) -> None:
        """Give the catalogue's id to a journal and files that are new, or of the first format."""
        with self.catalogue.read() as connection:
            ours = read_progress(connection)
        if not ((noted := self.journal_state()) and noted.installation):
            self.journal.create()
            with self.journal.begin() as connection:
                journal.prepare(connection, ours.installation)
        with suppress(StoreUnavailableError):  # A server starts even if its disk is full.
            self.take_notes()
            if not self.marker() and not self._files_fault(ours, None):
                self.mark_files(ours)

    def _exchange_notes(self, connection: Connection) -> Callable[[], None]:
        """Note the audit log's length now, and return a call that notes this change afterwards."""
        ours, given_out = read_progress(connection), counters.read(connection)
        owner, change, length = None, 0, 0
        with suppress(StoreUnavailableError), self._notes.read() as notes:
            owner, change, length = journal.notes(notes)
        if owner == ours.installation and length > ours.audited_through:
            behind = head.c.audited_through < length
            connection.execute(update(head).where(behind).values(audited_through=length))

        def finish() -> None:
            if owner == ours.installation and change < ours.change:
                # The change is committed, so it must not be reported as failed.
                with suppress(StoreUnavailableError), self._notes.begin() as notes:
                    journal.note_progress(notes, ours.change, given_out)

        return finish

    def _damage(self, *, thorough: bool) -> Iterator[Fault]:
        for database, read in ((self.catalogue, self.progress), (self.journal, self.journal_state)):
            try:
                if read() and thorough:
                    database.check()
            except BrokenStoreError as error:
                yield Fault(database.role, "damaged", str(error))

    def _lost_catalogue(
        self, ours: Progress | None, noted: journal.State | None, marked: Progress | None
    ) -> Fault | None:
        """An absent or unwritten catalogue is fine only if no other store remembers another."""
        notes = {(note.installation, note.change) for note in (noted, marked) if note}
        expected = {(None, 0), (ours.installation, 0)} if ours else {(None, 0)}
        history = noted and (noted.in_use or (noted.length and not ours))
        if notes <= expected and not history and not any(self.blobs.listing()):
            return None
        problem = (
            f"The catalogue {self.catalogue.place} is missing or empty, but the journal or the "
            f"files in {self.blobs.place} belong to an installation. {REMEDIES['catalogue']} "
            f"{_MOVE} To start anew, use an empty home, database and bucket."
        )
        return Fault("catalogue", "missing", problem)

    def _journal_fault(self, ours: Progress, noted: journal.State | None) -> Fault | None:
        if noted and noted.installation not in {None, ours.installation}:
            return self._foreign("journal")
        if noted and noted.change > ours.change:
            return self._stale_catalogue()
        latest = self.journal_state()  # The catalogue's notes of it have been read by now.
        if latest is None:
            problem = f"The journal {self.journal.place} is missing or empty."
            return Fault("journal", "missing", f"{problem} {REMEDIES['journal']} {_OR_GO_ON}")
        if (
            latest.length < ours.audited_through
            or latest.last_erasure < ours.erased_through
            or (ours.audited_through and not latest.installation)
        ):
            problem = f"The journal {self.journal.place} is older than the catalogue."
            return Fault("journal", "stale", f"{problem} {REMEDIES['journal']} {_OR_GO_ON}")
        return None

    def _files_fault(self, ours: Progress, marked: Progress | None) -> Fault | None:
        if marked:
            if marked.installation != ours.installation:
                return self._foreign("files")
            return self._stale_catalogue() if marked.change > ours.change else None
        # Without a note, the files' names are the evidence, since they are random.
        stored, known = set(self.blobs.listing()), self._known()
        with self.catalogue.read() as connection:
            needed = packs.referenced(connection)
        if needed and stored.isdisjoint(known):
            problem = (
                f"The images and releases in {self.blobs.place} are missing. Put them back, or run "
                f"`spred-reid restore BACKUP --files-only`. {_OR_GO_ON} {_MOVE}"
            )
            return self._foreign("files") if stored else Fault("files", "missing", problem)
        # A catalogue notes every pack before it is written, so its own leave no unknown one.
        unknown = {key for key in stored - known if key.startswith("crops/")}
        if unknown and unknown.intersection(self.blobs.listing()):
            return self._stale_catalogue()
        return None

    def _known(self) -> set[str]:
        with self.catalogue.read() as connection:
            return packs.known(connection)

    def _has_held_crops(self) -> bool:
        try:
            with self.catalogue.read() as connection:
                return "crops" in counters.read(connection, [crops])
        except BrokenStoreError:
            return True

    def _stale_catalogue(self) -> Fault:
        problem = (
            f"The catalogue {self.catalogue.place} is older than the journal or the stored files. "
            f"{REMEDIES['catalogue']} {_OR_GO_ON}"
        )
        return Fault("catalogue", "stale", problem)

    def _foreign(self, store: Literal["catalogue", "journal", "files"]) -> Fault:
        place = {
            "catalogue": self.catalogue.place,
            "journal": self.journal.place,
            "files": self.blobs.place,
        }[store]
        problem = (
            f"{place} belongs to another installation than the other stores. If SPRED_HOME, "
            f"SPRED_DATABASE_URL and SPRED_BLOB_URL are right, move {place} away and put "
            "this installation's own back. Without it, `spred-reid doctor` then says what to do."
        )
        return Fault(store, "foreign", problem)


def read_progress(connection: Connection) -> Progress:
    return Progress(*connection.execute(_HEAD).one())


def _unless_broken[T](read: Callable[[], T]) -> T | None:
    try:
        return read()
    except BrokenStoreError:
        return None


def _occupied(store: str) -> ConflictError:
    return ConflictError(
        f"{store} belongs to another installation, so nothing was changed. Check that this is "
        "the right place, or use an empty home, database and bucket."
    )
