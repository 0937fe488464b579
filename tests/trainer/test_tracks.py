import numpy as np
import torch
from PIL import Image

from spred_reid.trainer.data import frames
from spred_reid.trainer.data.dataset import TrackDataset


def flat(shade):
    return Image.new("RGB", (8, 16), (shade,) * 3)


def test_a_frame_is_taken_from_each_look_before_a_second_from_any():
    shades = [10, 11, 12, 13, 14, 100, 101, 102, 200, 201]
    chosen = frames.representative([flat(shade) for shade in shades], 3)
    assert sorted(shades[place] // 100 for place in chosen) == [0, 1, 2]


def test_the_first_frame_is_typical_rather_than_the_one_where_the_tracker_slipped():
    assert frames.representative([flat(shade) for shade in (255, 10, 11, 12, 9)], 1) == [2]


def test_identical_frames_are_not_chosen_twice():
    assert sorted(frames.representative([flat(5)] * 6, 4)) == [0, 1, 2, 3]


def test_a_track_is_embedded_as_the_mean_of_its_frames_and_drawn_from_all(tmp_path):
    files = [
        [tmp_path / f"{shade}.png" for shade in track] for track in ([10, 20, 60], [7], [1, 3])
    ]
    for file in (file for track in files for file in track):
        flat(int(file.stem)).save(file)
    dataset = TrackDataset(files, (16, 8), torch.device("cpu"))

    def shade(pixels):
        return pixels[:, 0, 0, :1]

    counted = []
    assert dataset.embed(shade, counted.append, frames_per_track=4).flatten().tolist() == [30, 7, 2]
    assert dataset.embed(shade, counted.append, np.array([2, 0]), 2).flatten().tolist() == [2, 40]
    assert counted == [6, 4]
    drawn = dataset.draw(np.zeros(50, int), np.random.default_rng(0))
    assert set(shade(dataset[torch.as_tensor(drawn)]).flatten().tolist()) == {10, 20, 60}

    dataset.cut[0] = True
    drawn = dataset.draw(np.zeros(50, int), np.random.default_rng(0))
    assert set(shade(dataset[torch.as_tensor(drawn)]).flatten().tolist()) == {20}
