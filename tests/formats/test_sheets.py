from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import workbook
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.records import Reading
from spred_reid.formats.sheets.sheets import Sheet, write_sheet
from support import in_memory

CLEAN = "file,identity\na.jpg,007\nb.jpg,Zoë\n"


def read(data, **reading):
    return list(
        Sheet(in_memory("sheet", data), ["file", "identity"], ["captured_at"], Reading(**reading))
    )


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
        b'{"path": "a.jpg", "person": "007"}\r\n\r\n{"Who": "Zo\\u00eb", "File": "b.jpg", "x": []}',
        b'Image Path,Person-ID\na.jpg,="007"\nb.jpg,Zo\xeb',
        workbook(
            [["Week 4"], [], ["File", "Identity"], ["a.jpg", "007"], ["b.jpg", "Zoë"], [None]]
        ),
        workbook([["notes"]], [["file", "identity"], ["a.jpg", (7, "000")], ["b.jpg", "Zoë"]]),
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
        (b'{"file": "a"}', "No line of sheet has 'identity'"),
        (b"\xd0\xcf\x11\xe0", "old or an encrypted Excel file"),
        (workbook(*[[["file", "identity"]]] * 2), "several sheets"),
        (workbook([["file", "identity"]])[:900], "Cannot unpack"),
    ],
)
def test_an_unreadable_sheet_names_the_cause(data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(data)


def test_no_cell_can_run_as_a_formula():
    text = "".join(write_sheet(["a"], [["=1+1"], ["@x"], ["-2"], ["plain"]]))
    assert text.split() == ["a", "'=1+1", "'@x", "'-2", "plain"]


printable = st.characters(exclude_categories=["C", "Z"]) | st.sampled_from("'=+-@,;\" ")
names = st.text(printable, min_size=1).map(str.strip).filter(bool) | st.sampled_from(
    ["7.0", "1.23E+15", "#N/A", "3-Mar", '="007"', "'7.0"]
)


@given(st.lists(st.tuples(names, names), max_size=5))
def test_what_is_written_reads_back(rows):
    data = "".join(write_sheet(["file", "identity"], rows)).encode()
    assert [(row.cells["file"], row.cells["identity"]) for row in read(data)] == rows


@pytest.mark.parametrize(
    "data",
    [
        *(f"file,identity\na,{cell}".encode() for cell in ("1.23E+15", "#N/A", "3-Mar", "Mar-03")),
        *(
            workbook([["file", "identity"], ["a", cell]])
            for cell in (10**17, "=A1", date(2027, 3, 1))
        ),
    ],
)
def test_a_mangled_id_is_named_and_not_guessed(data):
    (row,) = read(data)
    assert "spreadsheet seems to have turned the identity" in row.fault


def test_whole_floats_are_whole_numbers_only_when_the_column_is():
    assert [row.cells.get("identity") for row in read(b"file,identity\na,7.0\nb,\nc,12.0")] == [
        "7",
        None,
        "12",
    ]
    assert [row.cells["identity"] for row in read(b"file,identity\na,7.0\nb,7.1")] == ["7.0", "7.1"]


@pytest.mark.parametrize(
    ("other", "order", "read_as"),
    [
        ("13/02/2027", None, "2027-02-03 14:05"),
        ("02/13/2027", None, "2027-03-02 14:05"),
        ("04/02/2027", "mdy", "2027-03-02 14:05"),
        ("04/02/2027", None, "3/2/2027 14:05"),  # which is then rejected as ambiguous
    ],
)
def test_day_and_month_are_settled_by_the_column_or_the_user(other, order, read_as):
    data = f"file,identity,time\na,x,3/2/2027 14:05\nb,x,{other}".encode()
    assert read(data, date_order=order)[0].cells["captured_at"] == read_as


def test_an_encoding_can_be_named():
    (row,) = read("file,identity\na,Иван".encode("cp1251"), encoding="cp1251")
    assert row.cells["identity"] == "Иван"
