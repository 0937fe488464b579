"""A page that was opened before the releases changed, in real Chromium against a real server."""

import shutil
from dataclasses import asdict

import pytest
from playwright.sync_api import expect, sync_playwright

from spred_reid.catalog import releases
from spred_reid.service.releases import promotion
from support import serving

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE = 240_000  # milliseconds, only so that a failure does not hang


def test_a_rollback_from_a_stale_page_is_refused(retrained):
    program = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with retrained.database.write() as connection:
        values = asdict(releases.get(connection, 2)) | {"parent_id": 2}
        del values["id"]
        releases.add(connection, [], releases.Known(0, 0), **values)
    promotion.promote(retrained, 3)

    with serving(retrained) as (url, key), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=QUIET).new_page()
        page.set_default_timeout(PATIENCE)
        asked = []
        page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
        page.goto(url)
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Releases", exact=True).first.click()
        button = page.get_by_role("button", name="Roll back to 2")
        button.wait_for()
        page.wait_for_load_state()

        promotion.rollback(retrained)  # A colleague is quicker.
        with page.expect_response("**/rollback*"):
            button.click()

        assert asked[0].startswith("Go back to release 2?")
        assert retrained.database.head().release_id == 2
        alert = page.get_by_role("alert")
        expect(alert).to_contain_text("Release 2 is live, not release 3", timeout=PATIENCE)
