import numpy as np
import pytest
from PIL import ExifTags, Image

from spred_reid.common.errors import InvalidInputError, NoReleaseError, ReidError
from spred_reid.indexer.images import decode
from spred_reid.service.evaluation.test_set import evaluate
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.search import search
from support import ask, delete_crop, encode, noise, put, rows_of


def test_before_the_first_release_the_remedy_is_given(empty, person):
    with pytest.raises(NoReleaseError, match="spred-reid update"):
        ask(empty, person)


def test_a_gallery_image_finds_itself_however_it_is_saved(trained, street):
    file = rows_of(street / "gallery.csv")[17]["file"]
    data = (street / file).read_bytes()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    on_its_side = encode(decode(data).transpose(Image.Transpose.ROTATE_90), exif=exif)
    cmyk = encode(decode(data).convert("CMYK"), "JPEG", quality=98)

    best = [ask(trained, image).matches[0] for image in (data, on_its_side, cmyk)]

    assert [match.file for match in best] == [file] * 3
    assert [match.cosine for match in best[:2]] == pytest.approx([1, 1], abs=1e-4)


def test_only_searchable_batches_are_searched(trained, person):
    ranking = ask(trained, person, k=1000)
    assert {match.batch for match in ranking.matches} == {"gallery"}
    assert [match.rank for match in ranking.matches] == list(range(1, 201))


def test_filters_give_the_best_crops_that_qualify(trained, person):
    everything = ask(trained, person, k=1000).matches
    since, until = sorted(match.captured_at for match in everything)[20:181:160]
    wanted = [
        match.crop_id
        for match in everything
        if match.camera in {"hall", "stairs"} and since <= match.captured_at <= until
    ]
    filters = {"cameras": ["hall", "stairs"], "since": str(since), "until": str(until)}
    found = ask(trained, person, k=30, sites=["default"], **filters).matches
    assert [match.crop_id for match in found] == wanted[:30]


def test_several_images_are_averaged(trained, street):
    a, b = ((street / row["file"]).read_bytes() for row in rows_of(street / "gallery.csv")[:2])
    both = search(LiveGallery(trained), Query([("a", a), ("b", b)], k=200), trained).matches
    scores = {match.crop_id: match.cosine for match in both}
    first, second = (scores[ask(trained, image).matches[0].crop_id] for image in (a, b))
    assert first == pytest.approx(second, abs=1e-4)


def test_absent_people_get_a_ranking_and_mostly_no_match(retrained, street):
    live = LiveGallery(retrained)
    absent = [(street / row["file"]).read_bytes() for row in rows_of(street / "train.csv")[::12]]
    rankings = [search(live, Query([("query", image)]), live.installation) for image in absent]
    assert all(len(ranking.matches) == 10 for ranking in rankings)
    assert np.mean([ranking.verdict == "no_match" for ranking in rankings]) > 0.9
    present = (street / rows_of(street / "gallery.csv")[0]["file"]).read_bytes()
    assert ask(retrained, present).verdict == "match"


def test_a_stored_crop_finding_itself_is_no_match(retrained):
    (crop_id,) = put(retrained, {"static.png": noise(1)}).crop_ids
    profiling.catch_up(retrained)
    ranking = search(LiveGallery(retrained), Query(crop_ids=[crop_id], k=1), retrained)
    assert (ranking.matches[0].crop_id, ranking.verdict) == (crop_id, "no_match")


def test_a_loaded_gallery_follows_uploads_and_deletions(trained, person):
    live, query = LiveGallery(trained), Query([("query", person)])
    before = search(live, query, live.installation)
    (crop_id,) = put(trained, {"new.jpg": person}).crop_ids
    profiling.catch_up(trained)
    assert search(live, query, live.installation).matches[0].crop_id == crop_id
    delete_crop(trained, crop_id)
    assert search(live, query, live.installation) == before


def sheet(folder, name, street, rows):
    lines = [f"{street / row['file']},{row['camera']},{row['identity']}" for row in rows]
    (folder / name).write_text("\n".join(["file,camera,identity", *lines]))
    return folder / name


def test_evaluate_agrees_with_queries_and_stores_nothing(trained, street):
    live = LiveGallery(trained)

    def served(fields):
        precisions = []
        for row in rows_of(street / "query.csv"):
            query = Query([("q", (street / row["file"]).read_bytes())], k=200, **fields(row))
            matches = search(live, query, trained).matches
            kept = [
                m for m in matches if (m.identity, m.camera) != (row["identity"], row["camera"])
            ]
            ranks = np.flatnonzero([m.identity == row["identity"] for m in kept]) + 1
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
        return 100 * np.mean(precisions)

    change = trained.database.head()
    result = evaluate(trained, street / "query.csv", street / "gallery.csv")
    assert trained.database.head() == change
    by_cosine, for_a_photo = served(lambda _: {"rerank": False}), served(lambda _: {})
    with_time = served(lambda row: {"seen_camera": row["camera"], "seen_at": row["captured_at"]})
    assert result.mean_average_precision == pytest.approx(by_cosine, abs=0.02)
    assert result.search.mean_average_precision == pytest.approx(for_a_photo, abs=3)
    assert result.search_with_time.mean_average_precision == pytest.approx(with_time, abs=3)
    assert by_cosine < for_a_photo < with_time


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"seen_at": "2027-01-04T11:20"}, "Give `seen_camera`"),
        ({"seen_camera": "stairs", "seen_at": "2027-01-04"}, "time of day"),
        ({"seen_camera": "hal"}, "Did you mean 'hall'"),
        ({"seen_camera": "hall"}, "Give `seen_site`"),
        ({"seen_camera": "hall", "images": (), "crop_ids": [1]}, "brings its own"),
    ],
)
def test_a_place_or_time_that_cannot_be_used_is_refused(trained, person, fields, cause):
    put(trained, {"a.png": noise(1)}, site="annexe", camera="hall")
    with pytest.raises(ReidError, match=cause):
        search(LiveGallery(trained), Query(**{"images": [("q", person)]} | fields), trained)
    assert ask(trained, person, seen_camera="hall", seen_site="annexe").matches


def test_evaluate_counts_the_queries_it_skips(trained, street, tmp_path):
    gallery = sheet(tmp_path, "g.csv", street, rows_of(street / "gallery.csv")[:50])
    result = evaluate(trained, street / "query.csv", gallery)
    assert (result.queries, result.skipped) == (10, 30)


@pytest.mark.parametrize(
    ("change", "cause"), [({"identity": "nobody"}, "None of the"), ({}, "cross-camera rule")]
)
def test_evaluate_explains_why_nothing_can_be_scored(trained, street, tmp_path, change, cause):
    rows = [row | {"camera": "one"} for row in rows_of(street / "gallery.csv")[:5]]
    queries = sheet(tmp_path, "q.csv", street, [rows[0] | change])
    with pytest.raises(InvalidInputError, match=cause):
        evaluate(trained, queries, sheet(tmp_path, "g.csv", street, rows[1:]))
