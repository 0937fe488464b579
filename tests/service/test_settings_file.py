"""spred.toml as editors save it."""

import pytest

from spred_reid.common.errors import InvalidInputError
from spred_reid.service.settings import Settings

TEXT = "# Büro\r\nretention_days = 30\r\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "spred.toml"


def test_a_byte_order_mark_is_read_past_and_the_environment_wins(file, monkeypatch):
    file.write_text(TEXT, "utf-8-sig")
    assert Settings.load().retention_days == 30
    monkeypatch.setenv("SPRED_RETENTION_DAYS", "7")
    assert Settings.load().retention_days == 7


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.encode("cp1252"), "Save it as UTF-8"),
        (TEXT.encode("utf-16"), "Save it as UTF-8"),
        (b"retention_days: 30", "not valid TOML"),
        (b"retention_dyas = 30", "RETENTION_DYAS"),
    ],
)
def test_a_file_that_cannot_be_used_gets_one_clear_line(file, data, cause):
    file.write_bytes(data)
    with pytest.raises(InvalidInputError, match=rf"^.*{cause}.*$"):
        Settings.load()
