"""A table of boxes is read by what it says of itself, or refused, and never misread in silence."""

import json
import re

import pytest

from footage import cut, stills, tracks
from samples import workbook, zipped
from spred_reid.common.errors import InvalidInputError

FRAMES = stills("{}.png", range(1, 4))
CAR = "50,4,40,12"


@pytest.mark.parametrize(
    "table",
    [
        "frame,id,x1,y1,x2,y2,score\n2,7,16,8,32,48,0.9",
        "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,frame\n16.0,8.0,32.0,48.0,0,0.9,7,2",
        "Frame No,Track ID,cx (px),cy (px),W,H\n2,7,24,28,16,40",
        "<frame>,<id>,<bb_left>,<bb_top>,<bb_width>,<bb_height>,<conf>,<x>,<y>,<z>\n"
        "2,7,17,9,16,40,1,60,30,0",
        "frame,id,track_id,width,height,xmin,ymin,xmax,ymax\n2,1,7,96,64,16,8,32,48",
        "Tracks of the hall\n\nframe;id;x;y;w;h\n;;;;;\n2;7;17,0;9,0;16;40;",
        "# frame id x y w h\n2.000e+00  7.000e+00 1.700e+01 9.000e+00 1.600e+01 4.000e+01",
        ",frame,id,x,y,w,h\n0,2,7,17,9,16,40",
        ",0,1,2,3,4,5\n0,2,7,17,9,16,40",
        "0,1,2,3,4,5\n2,7,17,9,16,40",
        '"2","7","17","9","16","40","0.9","-1","-1","-1"',
        '2,7,"17,000","9,000","16,000","40,000"',
        "2,7,17.000,9.000,16.000,40.000",
        "\t2\t7\t17\t9\t16\t40",
        "2 7 17 9 16 40 0 0 -1",
        "2|7|17|9|16|40\r\n".encode("utf-16"),
        workbook([["frame", "id", "x", "y", "w", "h"], [2, 7, 17, 9, 16, 40]]),
    ],
    ids=lambda table: repr(table[:24]),
)
def test_every_spelling_of_a_box_gives_the_same_crop(table):
    found = cut(FRAMES, table)
    assert (found.frames, found.entries[0].track, found.rejected) == ([2], "7", [])
    assert found.warnings == ""


@pytest.mark.parametrize(
    "table",
    [
        f"frame,id,x,y,w,h,class_id\n2,1,17,9,16,40,0\n2,2,{CAR},2",
        f"frame,id,x,y,w,h,class_id\n2,1,17,9,16,40,0\n2,2,{CAR},1",
        f"frame,id,x,y,w,h,cls,label\n2,1,17,9,16,40,5,Person.\n2,2,{CAR},0,car",
        f"2,1,17,9,16,40,0.9,0\n2,2,{CAR},0.9,2",
        f"2,1,17,9,16,40,0,0,-1\n2,2,{CAR},1,2,-1",
        zipped(
            {"gt/gt.txt": f"2,1,17,9,16,40,1,2,1\n2,2,{CAR},1,1,1", "gt/labels.txt": "car\nperson"}
        ),
    ],
    ids=range(6),
)
def test_only_the_class_that_is_people_is_kept(table):
    found = cut(FRAMES, table, "task.zip" if isinstance(table, bytes) else "boxes")
    assert (found.frames, found.left_out) == ([2], {"not pedestrians": 1})


@pytest.mark.parametrize(
    ("name", "table", "cause"),
    [
        ("a", "time,object,a,b,c,d\n2,1,17,9,16,40", "'time, object, a, b, c, d'.*These are read"),
        ("a", "person 1 0.0 0 0.0 16.0 8.0 32.0 48.0 0.0", "'person'.*These are read"),
        ("a", "0 0.25 0.43 0.16 0.62 1", "These are read"),
        ("a", json.dumps([{"x_min": 16, "tracker_id": 1}]), "These are read"),
        ("a", json.dumps({"images": [], "annotations": []}), "These are read"),
        ("a.zip", zipped({"000000.txt": "person 1 0.0"}), "These are read"),
        ("a", "frame,id,x,y,w,h\n2,1,0.17,0.12,0.16,0.62", "fractions of the picture"),
        ("a", "frame,id,x,x,y,w,h\n2,1,17,17,9,16,40", "two columns called x"),
        ("a", "video,frame,id,x,y,w,h\na,2,1,17,9,16,40\nb,2,1,17,9,16,40", "2 recordings"),
        ("a", f"2,1,17,9,16,40,0\n2,2,{CAR},2", "seems to hold classes"),
    ],
    ids=range(10),
)
def test_another_kind_of_table_is_refused_with_its_cause(name, table, cause):
    with pytest.raises(InvalidInputError, match=cause):
        cut(FRAMES, table, name)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("2,1,17,9,16,40\n3,1,,9,16,40,1", "its left, '',"),
        ("2;1;17;9;16;40\n3;1;1.017;9;16;40", "1.017, may be thousands"),
        ('2,1,17.5,9,16,40\n3,1,"1,017",9,16,40', "1,017, may be thousands"),
        ("frame,id,x,y,w,h\n2,1,17,9,16,40\n3,1,17,5,9,16,40", "7 cells, and the header has 6"),
        (
            "frame id x y w h conf\n2 1 17 9 16 40 1\n3 17 9 16 40 1",
            "6 cells, and the header has 7",
        ),
    ],
)
def test_a_row_whose_cells_may_mean_something_else_is_rejected(table, cause):
    found = cut(FRAMES, table)
    assert (len(found.frames), [cause in reason for reason in found.rejected]) == (1, [True])


@pytest.mark.parametrize(
    ("table", "doubt"),
    [
        ("1 1 16 8 32 48 -1 -1 -1 -1\n2 1 60 20 80 60 -1 -1 -1 -1", "may be corners"),
        ("2,1,60,20,30,10", "wider than they are tall"),
        ("2,1,17,9,16,40\n2,2,120,90,32,80", "1 of 2 boxes overrun .* 96 x 64"),
        ("frame,who,x,y,w,h\n2,1,17,9,16,40", "No column names the track"),
        (tracks([1, 2, 1, 2]), "two boxes in one frame"),
        ("frame,id,x,y,w,h,label\n2,1,17,9,16,40,worker", "all were kept: worker"),
    ],
)
def test_what_the_file_cannot_settle_is_warned_of(table, doubt):
    assert re.search(doubt, cut(FRAMES, table).warnings)


@pytest.mark.parametrize(
    ("table", "first_frame", "frames"),
    [
        (tracks([1, 2]), None, [1, 2]),
        (tracks([1, 2]), 0, [2, 3]),
        (tracks([0, 2]), None, [1, 3]),
        (tracks([0, 2]), 1, [2]),
        (f"0,2,{CAR},1,3,1\n2,1,17,9,16,40,1,1,1", None, [3]),
        ("frame_index,id,x,y,w,h\n1,1,17,9,16,40", None, [2]),
        ("frame_index,id,x,y,w,h\n1,1,17,9,16,40", 1, [1]),
    ],
)
def test_frames_count_from_where_the_table_or_the_user_says(table, first_frame, frames):
    assert cut(FRAMES, table, first_frame=first_frame).frames == frames
