"""A track is one pass of one person, though trackers use their names again."""

import random
from datetime import UTC, datetime, timedelta

import pytest

import samples
from spred_reid.catalog import tables
from spred_reid.service.labels import labelling
from spred_reid.service.operations import doctor
from support import backdate, column, given, load_labels, noise, put, stored

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
PLACEHOLDERS = ["-1", "-1.0", "None", "NaN", "nan", "n/a", "N/A", "null", "NA", "<NA>"]


def put_rows(installation, rows, dry_run=False):
    """Ingest {seed: (minutes after noon, track, identity)} into one batch and camera."""
    lines = ["file,captured_at,track,identity"]
    for seed, (minutes, *names) in rows.items():
        time = "" if minutes is None else (NOON + timedelta(minutes=minutes)).isoformat()
        lines.append(",".join([f"{seed}.png", time, *names]))
    files, how = {f"{n}.png": noise(n) for n in rows}, given(manifest="\n".join(lines).encode())
    return put(installation, files, how, dry_run, batch="b", camera="hall")


def tracks(installation):
    """Return the file names, as numbers, of each track."""
    found, order = {}, tables.crops.c.id
    with installation.database.read() as connection:
        for crop in connection.execute(tables.crops.select().order_by(order)):
            found.setdefault(crop.track_id or -crop.id, []).append(int(crop.file[:-4]))
    return sorted(map(sorted, found.values()))


@pytest.mark.parametrize("together", [True, False])
def test_a_track_ends_after_a_long_gap(anywhere, together):
    minutes = [0, 20, 40, 71, 3000, 3001]
    rows = [(seed, (at, "1")) for seed, at in enumerate(minutes)]
    if together:
        random.Random(0).shuffle(rows)
        assert put_rows(anywhere, dict(rows), dry_run=True).understood.tracks == 3
    for part in [rows] if together else ([row] for row in reversed(rows)):
        put_rows(anywhere, dict(part))
    assert tracks(anywhere) == [[0, 1, 2], [3], [4, 5]]
    labelling.add_labels(anywhere, {1: {"file": "4.png", "identity": "Kim"}})
    assert {crop.file for crop in stored(anywhere) if crop.identity} == {"4.png", "5.png"}


def test_undated_crops_go_by_when_they_arrive(anywhere):
    put_rows(anywhere, {0: (None, "1"), 1: (0, "1")})
    put_rows(anywhere, {2: (None, "1")})
    backdate(anywhere, tables.crops)
    put_rows(anywhere, {3: (None, "1")})
    assert tracks(anywhere) == [[0, 1, 2], [3]]


@pytest.mark.parametrize("kind", ["video", "frames", "manifest"])
def test_two_recordings_that_share_a_default_batch_name_share_no_track(
    empty, command, tmp_path, kind
):
    for day in (13, 14):
        (folder := tmp_path / str(day) / "hall").mkdir(parents=True)
        (folder / "frames").mkdir()
        (folder / "boxes.txt").write_bytes(samples.mot(frames=2))
        (folder / "00.00.mp4").write_bytes(samples.video(day))
        (folder / "m.csv").write_text("file,camera,track\nframes/1.png,1,1\nframes/2.png,1,2")
        for number in (1, 2):
            (folder / f"frames/{number}.png").write_bytes(noise(day * 10 + number))
        if kind == "frames":
            (folder / "boxes.txt").write_text("1,1,1,1,6,9\n2,2,1,1,6,9")
        path = folder / {"video": "00.00.mp4", "frames": "frames", "manifest": "m.csv"}[kind]
        options = [] if kind == "manifest" else ["--annotations", str(folder / "boxes.txt")]
        if kind == "video":
            options += ["--captured-at", f"2027-01-04T12:{day}Z"]
        done = command(empty, "ingest", str(path), *options)
        assert done.exit_code == 0, done.output
    assert len(column(empty, tables.batches.c.id)) == 1
    assert len(set(column(empty, tables.crops.c.track_id))) == 4


def test_a_recordings_track_is_whole_however_slow_and_however_often_it_is_read(empty):
    for per_track in (2, 0):
        how = given(annotations=samples.mot(frames=9), fps=0.001, per_track=per_track)
        put(empty, samples.frame_files(frames=9), how, batch="b", captured_at=NOON.isoformat())
        assert len(set(column(empty, tables.crops.c.track_id))) == 2
    assert len(stored(empty)) == 18


def test_a_placeholder_in_a_sheet_is_no_track_and_no_identity(empty):
    words = [*PLACEHOLDERS, "Nan", "'None"]
    result = put_rows(empty, {seed: (0, word, word) for seed, word in enumerate(words)})
    expected = [None] * len(PLACEHOLDERS) + ["Nan", "None"]
    assert [(crop.track, crop.identity) for crop in stored(empty)] == [(n, n) for n in expected]
    assert result.rejected == []
    exported = "".join(labelling.export_labels(empty))
    assert load_labels(empty, exported).accepted == 2


def test_a_column_of_floats_may_have_placeholders(empty):
    put_rows(empty, {0: (0, "7.0"), 1: (0, "nan"), 2: (0, "-1.0")})
    assert [crop.track for crop in stored(empty)] == ["7", None, None]


@pytest.mark.parametrize(
    "export",
    [
        lambda who: f"file,identity\na.png,{who}",
        lambda who: f'{{"file": "a.png", "identity": "{who}"}}',
        lambda who: samples.label_studio(("a.png", [samples.said(who)])),
        lambda who: samples.cvat(f'<image name="a.png">{samples.cvat_box(who)}</image>'),
    ],
)
def test_a_placeholder_among_labels_is_passed_over(empty, export):
    put(empty, {"a.png": noise(1)})
    for who in ("Nan", "-1", "None", "NaN", "n/a"):
        assert load_labels(empty, export(who)).rejected == []
        assert stored(empty)[0].identity == "Nan"


def test_a_placeholder_from_a_program_or_a_folder_joins_nobody(empty):
    put(empty, {"a.png": noise(1)}, track="-1")
    put(empty, {"-1/b.png": noise(2)}, given(layout="identities"))
    load_labels(empty, '{"file": "a.png", "identity": NaN}')
    assert [(crop.track, crop.identity) for crop in stored(empty)] == [(None, None)] * 2


def test_doctor_lists_the_tracks_from_before_that_may_join_strangers(anywhere):
    put_rows(anywhere, {0: (0, "sound"), 1: (1, "sound"), 2: (0, "'-1"), 3: (0, "'-1", "'n/a")})
    put_rows(anywhere, {4: (0, "gap"), 5: (1, "gap"), 6: (None, "late"), 7: (None, "late")})
    for seed in (8, 9):
        put(anywhere, {"00.00/000004-1.jpg": noise(seed)}, batch="b", camera="hall", track="1")
    backdate(anywhere, tables.crops, "captured_at", days=900, file="4.png")
    backdate(anywhere, tables.crops, file="6.png")
    with anywhere.database.write() as connection:
        connection.execute(tables.tracks.update().values(source=None))
    diagnosis = doctor.examine(anywhere)
    expected = [
        ("'-1'", "crop 3", "no track"),
        ("'gap'", "crop 5", "gap"),
        ("'late'", "crop 7", "gap"),
        ("'1'", "crop 9", "two recordings"),
        ("4 tracks", "--whole-tracks"),
        ("identity 'n/a'", "'default'"),
    ]
    for note, parts in zip(diagnosis.notes, expected, strict=True):
        assert all(part in note for part in parts), note
    assert diagnosis.healthy
