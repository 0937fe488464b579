"""What the doctor finds and mends."""

import pytest
from sqlalchemy import delete

from spred_reid.catalog import tables
from spred_reid.common.errors import ReidError
from spred_reid.service.gallery import profiling
from spred_reid.service.operations import doctor
from spred_reid.service.storage import image_store
from support import ask, noise, problems, put


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: data[:-9] + bytes(9)])
def test_a_damaged_image_is_named_passed_over_and_mended_by_sending_it_again(trained, harm):
    before, files = set(trained.blobs.listing()), {"a.png": noise(1), "b.png": noise(2)}
    whole, broken = put(trained, files).crop_ids
    (pack,) = set(trained.blobs.listing()) - before
    trained.blobs.put(pack, harm(trained.blobs.get(pack)))
    profiling.catch_up(trained)
    assert (ask(trained, noise(1)).matches[0].crop_id, ask(trained, noise(1)).searched) == (
        whole,
        201,
    )
    with pytest.raises(ReidError, match=f"crop {broken}.*missing or damaged"):
        image_store.crop_image(trained, broken)
    ((mended, problem),) = problems(trained)
    assert (mended, str(broken) in problem) == (False, True)

    assert put(trained, files).crop_ids == [whole, broken]
    profiling.catch_up(trained)
    assert (ask(trained, noise(2)).matches[0].crop_id, problems(trained)) == (broken, [])


def test_the_doctor_mends_strays_and_lost_vectors_and_names_a_damaged_release(retrained):
    retrained.blobs.add("crops", noise(1))
    with retrained.database.write() as connection:
        connection.execute(delete(tables.embeddings).where(tables.embeddings.c.crop_id < 1211))
    assert [mended for mended, _ in problems(retrained)] == [True, True]
    assert (problems(retrained), ask(retrained, noise(1)).searched) == ([], 200)
    retrained.blobs.delete(next(key for key in retrained.blobs.listing() if "releases" in key))
    assert not doctor.examine(retrained).healthy
