"""An option that a file's reader would ignore is refused."""

import pytest

from spred_reid.common.errors import InvalidInputError
from support import given, load_labels, noise, put, stored

OPTIONS = {
    "layout": "cameras",
    "split": "train",
    "per_track": 2,
    "fps": 25,
    "first_frame": 1,
    "date_order": "dmy",
    "encoding": "cp1251",
    "identity_field": "who",
}
INPUTS = {
    "plain images": ("hall/a.png", {}, {"layout"}),
    "a manifest": ("a.png", {"manifest": b"file\na.png\n"}, {"date_order", "encoding"}),
    "boxes": (
        "1.png",
        {"annotations": b"1,1,0,0,8,16\n"},
        {"per_track", "fps", "first_frame", "encoding"},
    ),
}


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("kind", INPUTS)
def test_an_option_is_used_or_refused(empty, kind, option):
    name, described, used = INPUTS[kind]
    how = given(**described, **{option: OPTIONS[option]})
    if option in used:
        assert put(empty, {name: noise(1)}, how, camera="hall").accepted == 1
    else:
        with pytest.raises(InvalidInputError, match=f"{option} .* does not apply to .*{kind}"):
            put(empty, {name: noise(1)}, how, camera="hall")
        assert stored(empty) == []


def test_a_manifest_and_annotations_exclude_each_other(empty):
    with pytest.raises(InvalidInputError, match="Give only one"):
        put(
            empty,
            {"a.png": noise(1)},
            given(manifest=b"file\na.png\n", annotations=b"1,1,0,0,8,16"),
        )


def test_a_sheet_of_labels_has_no_identity_field(empty):
    with pytest.raises(InvalidInputError, match="does not apply to a sheet"):
        load_labels(empty, "file,identity\n", identity_field="who")
