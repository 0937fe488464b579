"""The pages, in real Chromium against a real server."""

import io
import re
import shutil
import zipfile
from urllib.parse import quote

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from spred_reid.service.access import api_keys
from spred_reid.service.crops import browse
from spred_reid.service.gallery import profiling
from spred_reid.service.labels import labelling
from support import encode, put, rows_of, serving, wait_for
from walks import crop_id

MARKUP = "<b>x</b>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=240_000)  # only so that a failure does not hang


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def sign_in(browser):
    """No page may raise an error, break its security policy, or ask another host for anything."""
    faults, contexts = [], []

    def open_page(url, key):
        contexts.append(browser.new_context(base_url=url))
        page = contexts[-1].new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda asked: url not in asked.url and faults.append(asked.url))
        page.goto("/")
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("navigation")).to_be_visible()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def give_photo(page, data):
    page.locator("#photo").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": data}
    )


def test_the_first_day_leads_from_nothing_to_a_search(empty, street, sign_in):
    rows = rows_of(street / "gallery.csv")
    settings = {"SPRED_BACKBONE": "tiny", "SPRED_ITERATIONS": "20"}
    with serving(empty, **settings) as (url, key):
        page = sign_in(url, key)
        expect(page.get_by_text("There is no model yet")).to_be_visible()
        for camera in sorted({row["camera"] for row in rows}):
            files = [street / row["file"] for row in rows if row["camera"] == camera]
            page.get_by_label("Pictures or archives").set_input_files(
                [*files, street / "query.csv"]
            )
            page.get_by_label("Camera", exact=True).fill(camera)
            press(page, "Upload")
            expect(page.get_by_label("Pictures or archives")).to_have_value("")
            expect(page.locator("#uploaded")).to_contain_text(f"{len(files)} were stored")
            expect(page.locator("#uploaded")).to_contain_text("query.csv: it is not an image")
        expect(page.locator("#stored")).to_have_text("200 crops")

        press(page, "Start an update")
        expect(page.locator("pre")).to_contain_text("Learning from 200 crops")
        expect(page.locator("#state")).to_contain_text("went live")
        follow(page, "Answer its questions")
        press(page, "Same")
        expect(page.locator("#answered")).to_have_text("1")
        follow(page, "Search")
        give_photo(page, (street / rows[0]["file"]).read_bytes())
        expect(page.locator(".tile").first.get_by_title("own likeness is 1.00")).to_be_visible()
        expect(page.locator(".banner")).to_contain_text("no verdict")


def test_a_person_is_cropped_from_a_photo_found_and_exported(trained, street, sign_in):
    row = rows_of(street / "gallery.csv")[0]
    crop = Image.open(street / row["file"])
    scene = Image.new("RGB", (4 * crop.width, 2 * crop.height), "white")
    scene.paste(crop, (crop.width, crop.height // 2))
    with serving(trained) as (url, _):
        page = sign_in(url, api_keys.create_key(trained, "ivy", "investigator"))
        follow(page, "Search")
        give_photo(page, b"not a picture")
        expect(page.get_by_role("alert")).to_contain_text("not a picture that this browser")
        give_photo(page, encode(scene))
        expect(page.locator("canvas")).to_be_visible()
        box = page.locator("canvas").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 4, box["y"] + box["height"] / 4)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] * 3 / 4)
        page.mouse.up()
        tiles = page.locator(".tile")
        expect(tiles).to_have_count(24)
        expect(page.locator(".timeline a")).to_have_count(24)
        chosen = [int(tiles.nth(n).get_attribute("data-crop")) for n in range(2)]
        assert browse.describe(trained, chosen)[0].file == row["file"]

        for number in range(2):
            tiles.nth(number).get_by_label("Right").check()
        page.get_by_text("Where and when").click()
        page.get_by_label(row["camera"], exact=True).check()
        press(page, "Search again with these")
        expect(page.locator(".timeline > span[title]")).to_have_text([row["camera"]])
        expect(tiles.first.get_by_label("Right")).to_be_checked()

        tiles.first.get_by_role("button").click()
        expect(page.locator("#stored")).to_be_visible()
        expect(page.locator("#confirmed img")).to_have_count(2)

        page.get_by_text("Case and reason").click()
        page.get_by_label("Case").fill("17")
        page.get_by_label("Reason").fill("theft")
        press(page, "Keep for 90 days")
        expect(page.locator("#outcome")).to_contain_text("2 crops are kept")
        with page.expect_download() as download:
            press(page, "Export")
        names = zipfile.ZipFile(download.value.path()).namelist()
        assert set(names) == {"hits.csv", *(f"{crop_id}.jpg" for crop_id in chosen)}

        other = tiles.last.get_attribute("data-crop")
        tiles.last.get_by_role("button").click()
        expect(tiles.first).to_have_attribute("data-crop", other)
        expect(page.locator("#case")).to_be_hidden()

        page.get_by_label("From").fill("2030-01-02T00:00")
        page.get_by_label("Until").fill("2030-01-01T00:00")
        page.get_by_role("button", name="Search", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("Swap them")
        expect(tiles.first).to_be_visible()


def test_a_photo_given_before_the_script_has_loaded_is_searched(trained, person, sign_in):
    with serving(trained) as (url, key):
        page, delayed = sign_in(url, key), []
        page.route("**/cropper.js", lambda route: delayed.append(route))
        page.goto("/ui/search", wait_until="commit")
        give_photo(page, person)
        wait_for(lambda: page.title() and delayed)[0].continue_()
        expect(page.locator(".tile")).to_have_count(24)


def test_erasing_takes_the_whole_of_the_person_shown_and_nobody_else(trained, street, sign_in):
    rows = rows_of(street / "gallery.csv")
    bystander, subject = rows[0], rows[-1]

    def crops_of(row):
        gallery = browse.list_crops(trained, batch="gallery", after=0, limit=1000).crops
        return [crop.crop_id for crop in gallery if crop.identity == row["identity"]]

    def search_and_tick(row):
        give_photo(page, (street / row["file"]).read_bytes())
        expect(page.locator(".tile").first).to_contain_text(row["identity"])
        expect(page.locator("#confirmed img")).to_have_count(0)
        page.get_by_label("Right").first.check()

    with serving(trained) as (url, key):
        page = sign_in(url, key)
        follow(page, "Search")
        search_and_tick(bystander)
        search_and_tick(subject)
        page.locator("canvas").press("Shift+ArrowLeft")
        page.locator("canvas").press("Enter")
        expect(page.locator("#case")).to_be_hidden()  # another box may hold another person
        search_and_tick(subject)

        theirs = crops_of(subject)
        press(page, "Erase this person")
        expect(page.locator(".receipt")).to_contain_text(subject["identity"])
        shown = [image.get_attribute("alt") for image in page.locator(".receipt img").all()]
        assert shown == [f"Crop {crop_id}" for crop_id in theirs]
        press(page, "Erase 5 crops")
        expect(page.locator(".receipt")).to_contain_text("5 crops erased")
        expect(page.locator("#confirmed img, .tile")).to_have_count(0)
        expect(page.locator(".receipt")).to_be_visible()
    assert (crops_of(subject), len(crops_of(bystander))) == ([], 5)


def test_a_route_is_drawn_refined_by_ticks_and_forgotten_with_its_person(plaza, person, sign_in):
    start, third = crop_id(plaza, "5/1/0.png"), crop_id(plaza, "5/3/0.png")
    with serving(plaza) as (url, key):
        page = sign_in(url, key)
        follow(page, "Search")
        page.get_by_text("Where the photo is from").click()
        page.get_by_label("Seen by").select_option(label="hall, default")
        page.get_by_label("Seen at").fill("2027-01-04T11:20:05")
        with page.expect_request("**/ui/search") as sent:
            give_photo(page, person)
        assert sent.value.response().ok
        expect(page.locator("#results .basis").filter(has_text="time").first).to_be_visible()

        # The plaza's pictures are noise, so no photo leads there. This stands in for a result.
        page.locator("#results .tile").first.evaluate("(tile, id) => tile.dataset.crop = id", start)
        press(page, "Search with result 1")
        expect(page.locator("#results .tile strong").first).to_have_text("gate-1")
        press(page, "Where did they go?")
        cameras = page.locator("#route strong[title]")
        expect(cameras).to_have_count(4)
        expect(page.locator("#route li", has_text="gate-4")).to_contain_text("min ahead")
        page.locator("#route li").nth(1).get_by_label("Right").check()
        expect(page.locator("#route .badge").nth(1)).to_have_text("confirmed")
        expect(page.locator("#confirmed img")).to_have_count(1)
        page.locator("#route li", has_text="gate-3").get_by_text("Wrong").click()
        expect(page.locator(f"#route [data-crops~='{third}']")).to_have_count(0)
        press(page, "Undo")
        expect(cameras).to_have_count(4)
        give_photo(page, person)
        expect(page.locator("#route")).to_be_empty()

        follow(page, "Cameras")
        drawn = page.locator(".camera-map", has_text="How people move at plaza")
        expect(drawn.locator("text.name")).to_have_count(4)
        expect(drawn.locator(".banner")).to_contain_text("The clock of gate-4")


def test_twenty_answers_and_an_undo_by_keyboard(trained, sign_in):
    with serving(trained) as (url, _):
        page = sign_in(url, api_keys.create_key(trained, "ann", "annotator"))
        follow(page, "Label")
        shown, asked = page.locator(".pair:visible"), []
        for key in "sdus" * 5:
            asked.append(shown.get_attribute("data-question"))
            page.keyboard.press(key)
        expect(page.locator("#answered")).to_have_text("20")
        assert len(set(asked)) == 20
        wait_for(lambda: page.evaluate("[...document.images].every(image => image.naturalWidth)"))
        assert page.locator(".pair").count() > 1

        pair = [int(i.get_attribute("alt").split()[1]) for i in shown.locator("img").all()]
        before = browse.describe(trained, pair)
        question = shown.get_attribute("data-question")
        page.keyboard.press("s")
        expect(page.locator("#answered")).to_have_text("21")
        assert browse.describe(trained, pair) != before
        page.keyboard.press("z")
        expect(page.locator("#answered")).to_have_text("20")
        expect(shown).to_have_attribute("data-question", question)
        assert browse.describe(trained, pair) == before

        page.context.set_offline(True)
        page.keyboard.press("d")
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
        expect(shown).to_have_attribute("data-question", question)


def test_an_admin_reads_the_evidence_and_rolls_back(retrained, sign_in):
    with serving(retrained) as (url, key):
        page = sign_in(url, key)
        follow(page, "Releases")
        expect(page.locator(".plot circle")).to_have_count(3)
        follow(page, "Release 2")
        expect(page.locator(".interval")).to_have_count(4)
        expect(page.get_by_text("Queries that got better")).to_be_visible()
        follow(page, "Releases")
        press(page, "Roll back to 1")
        expect(page.get_by_role("row", name="Release 1")).to_contain_text("live")
        follow(page, "Batches")
        expect(page.get_by_role("row", name="station")).to_contain_text("Let in")
        page.goto("/ui/releases/2")
        press(page, "Promote")
        expect(page.locator("header .badge").first).to_have_text("live")


def test_names_stay_text_and_roles_keep_to_their_pages(trained, person, sign_in, connect):
    again = encode(Image.open(io.BytesIO(person)))
    ids = put(
        trained, {MARKUP: person, "b": again}, batch=MARKUP, site=MARKUP, camera=MARKUP
    ).crop_ids
    labelling.add_labels(
        trained.used_by(MARKUP), {i: {"crop_id": i, "identity": MARKUP} for i in ids}
    )
    connect(trained).post("/labels/pairs", json={"pairs": [{"crop_ids": ids, "same": False}]})
    profiling.catch_up(trained)

    def shows_it_as_text():
        expect(page.locator("main").get_by_text(MARKUP).first).to_be_attached()
        assert page.locator("b").count() == 0

    with serving(trained) as (url, _):
        page = sign_in(url, api_keys.create_key(trained, MARKUP, "admin"))
        for name in ("Label", "Contradictions", "Batches", "Cameras", "Search"):
            follow(page, name)
            shows_it_as_text()
        give_photo(page, person)
        expect(page.locator(".tile").first).to_contain_text(MARKUP)
        shows_it_as_text()
        page.goto(f"/ui/identities?containing={quote(MARKUP)}")
        follow(page, MARKUP)
        shows_it_as_text()
        page.get_by_label("Same person as").fill("<b>y</b>")
        press(page, "Merge")
        expect(page.get_by_role("alert")).to_contain_text("<b>y</b>")
        page.get_by_role("checkbox").last.check()
        press(page, "Split off")
        expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"person-\d+"))
        follow(page, "Contradictions")
        expect(page.get_by_text("Nothing to settle")).to_be_visible()

        page.goto(f"/ui/identities/one?site={quote(MARKUP)}&name={quote(MARKUP)}")
        press(page, "Erase this person")
        press(page, "Erase 1 crop")
        expect(page.locator(".receipt")).to_contain_text("1 crop erased")
        follow(page, "Search")
        give_photo(page, person)
        page.get_by_label("Right").first.check()
        press(page, "Erase this person")
        press(page, "Erase 1 crop")
        expect(page.locator(".receipt")).to_contain_text("1 crop erased")
        follow(page, "Audit")
        shows_it_as_text()
        press(page, "Verify the chain")
        expect(page.locator("#verified")).to_contain_text("Intact")

        page = sign_in(url, api_keys.create_key(trained, "ann", "annotator"))
        expect(page.get_by_role("link", name="Search")).to_have_count(0)
        for path in ("/ui/search", "/ui/releases"):
            assert page.goto(path).status == 403
            expect(page.get_by_text("The role annotator may not")).to_be_visible()
        assert page.request.post("/ui/updates", headers={"HX-Request": "true"}).status == 403
        press(page, "Sign out")
        expect(page.get_by_label("Key")).to_be_visible()
        assert page.request.get(f"/crops/{ids[0]}/image").status == 401
