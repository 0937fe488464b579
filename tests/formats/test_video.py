"""The decoder decides what is a video, and damage costs only the frames that it touches."""

import io
from contextlib import chdir

import av
import pytest

from footage import cut, stills, tracks, video
from spred_reid.common.errors import InvalidInputError
from support import noise

ALL = list(range(1, 13))


def seconds(found):
    return [round(entry.seconds_in, 3) for entry in found.entries]


@pytest.mark.parametrize(
    ("name", "format"),
    [("a.h264", "h264"), ("a.mp4", "h264"), ("a.dat", "mpegts"), ("a.jpg", "mp4"), ("a", "flv")],
)
def test_a_video_is_known_by_its_content(name, format):
    files = {name: video(format=format)}
    found = cut(files, tracks([1, 7]))
    assert (found.frames, seconds(found)) == ([1, 7], [0, 0.6])
    assert ("no timestamps" in found.warnings) == (format == "h264")
    assert ["needs a tracker's boxes" in reason for reason in cut(files).rejected] == [True]


def test_a_picture_is_a_picture_whatever_its_name():
    assert cut({"a.mp4": noise(1)}).rejected == []


@pytest.mark.parametrize("stray", ["preview.jpg", "thumb1.jpg", "notes.pdf"])
def test_a_video_is_used_beside_a_stray_file(stray):
    data = b"%PDF" if stray.endswith("pdf") else noise(1)
    assert cut({stray: data, "hall.mp4": video()}, tracks([1, 5, 9])).frames == [1, 5, 9]


def test_numbered_frames_are_used_beside_a_rendered_video():
    files = stills("img1/{:06}.png", [1, 2, 3]) | {"preview.mp4": video([9, 9, 9])}
    assert cut(files, tracks([1, 3])).frames == [1, 3]


def test_two_videos_or_a_truncated_one_are_refused():
    whole = video()
    with pytest.raises(InvalidInputError, match="both videos"):
        cut({"a.mp4": whole, "b.dav": whole}, tracks([1]))
    with pytest.raises(InvalidInputError, match="may be cut short"):
        cut({"a.mp4": whole[: len(whole) // 3], "preview.jpg": noise(1)}, tracks([1]))


def test_a_playlist_opens_no_other_file(tmp_path):
    (tmp_path / "a.ts").write_bytes(video(format="mpegts"))
    for playlist in ("ffconcat version 1.0\nfile a.ts", f"#EXTM3U\n#EXTINF:1,\n{tmp_path}/a.ts\n"):
        with chdir(tmp_path), pytest.raises(InvalidInputError, match="not a video"):
            cut({"a.mp4": playlist.encode()}, tracks([1]))


@pytest.mark.parametrize(
    ("spoil", "options", "lost"),
    [
        (5, {}, [6, 7, 8]),
        (0, {}, [1, 2, 3, 4]),
        (11, {}, [12]),
        (6, {"bf": "2", "b_strategy": "0"}, [6, 7]),  # Frame 8 is decoded before these.
        (2, {"bf": "3", "b_strategy": "0", "x264-params": "open-gop=1"}, [2, 3, 4, 6, 7, 8]),
    ],
)
def test_a_bad_packet_costs_the_frames_up_to_the_next_keyframe(spoil, options, lost):
    found = cut({"hall.mp4": video(spoil=spoil, **options)}, tracks(ALL))
    kept = [number for number in ALL if number not in lost]
    assert (found.frames, seconds(found)) == (kept, [(number - 1) / 10 for number in kept])
    assert ["is damaged" in reason for reason in found.rejected] == [True] * len(lost)
    assert f"damaged from frame {lost[0]}" in found.warnings


def test_a_stream_that_was_joined_midway_counts_from_its_first_keyframe():
    whole = video(format="h264")
    with av.open(io.BytesIO(whole)) as container:
        third = list(container.demux())[2].pos
    assert cut({"hall.h264": whole[third:]}, tracks([1, 2])).frames == [5, 6]


def test_time_carries_on_where_two_recordings_were_joined():
    joined = video(ALL[:6], "mpegts", bf="2") + video(ALL[6:], "mpegts", bf="2")
    found = cut({"hall.ts": joined}, tracks(ALL))
    assert (found.frames, seconds(found)) == (ALL, [(number - 1) / 10 for number in ALL])
