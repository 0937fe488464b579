import pytest
from hypothesis import given
from hypothesis import strategies as st

from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.sheets import read_sheet, write_sheet

CLEAN = "file,identity\na.jpg,007\nb.jpg,Zoë\n"


def read(data):
    return read_sheet(data, "sheet.csv", ["file", "identity"])


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", separator).encode() for separator in (";", "\t", "|", ", ")),
        *(
            CLEAN.replace("\n", ending).encode()
            for ending in ("\r\n", "\r", "\n\n", "\n,\n", ",\n")
        ),
        f"Labels, week 4\n\n{CLEAN}".encode(),
        f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
        ' IDENTITY ,Notes,File Name\n"007","a, b",a.jpg\nZoë,,b.jpg'.encode(),
    ],
)
def test_a_sheet_as_people_save_it_reads_like_the_clean_one(data):
    assert [row.cells for row in read(data)] == [
        {"file": "a.jpg", "identity": "007"},
        {"file": "b.jpg", "identity": "Zoë"},
    ]


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    assert [row.number for row in read(b"Title\nfile,identity\n\na,1\nb,2")] == [4, 5]


def test_an_unquoted_separator_is_a_fault_not_a_shorter_name():
    (row,) = read(b"file,identity\na.jpg,Smith, John")
    assert "more cells" in row.fault


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no header row"),
        (b"a.jpg,007", "no header row with the columns file, identity"),
        (b"file,identity,person\na,b,c", "two columns for identity"),
        (b'file,identity\na,1\nb,"2\nc,3\n', "broken after row 2"),
    ],
)
def test_an_unreadable_sheet_names_the_cause(data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(data)


def test_no_cell_can_run_as_a_formula():
    text = "".join(write_sheet(["a"], [["=1+1"], ["@x"], ["-2"], ["plain"]]))
    assert text.split() == ["a", "'=1+1", "'@x", "'-2", "plain"]


printable = st.characters(exclude_categories=["C", "Z"]) | st.sampled_from("'=+-@,;\" ")
names = st.text(printable, min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(names, names), max_size=5))
def test_what_is_written_reads_back(rows):
    data = "".join(write_sheet(["file", "identity"], rows)).encode()
    assert [(row.cells["file"], row.cells["identity"]) for row in read(data)] == rows
