"""Draw a pedestrian as a camera would crop it."""

import colorsys
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

Colour = tuple[int, int, int]
_SIZE = (64, 128)
_OVERSAMPLING = 2
_SKINS = ((244, 208, 177), (224, 172, 105), (176, 118, 72), (108, 70, 46))
_HAIRS = ((24, 20, 18), (84, 54, 30), (190, 150, 80), (160, 160, 160))


def _colour(rng: Generator, saturation: float = 1) -> Colour:
    rgb = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.1, saturation), rng.uniform(0.2, 1))
    red, green, blue = (int(255 * value) for value in rgb)
    return red, green, blue


@dataclass(frozen=True)
class Person:
    skin: Colour
    hair: Colour
    top: Colour
    trim: Colour
    bottom: Colour
    shoes: Colour
    bag: Colour | None
    pattern: str
    shorts: bool
    girth: float

    @classmethod
    def random(cls, rng: Generator) -> Self:
        return cls(
            skin=_SKINS[rng.integers(len(_SKINS))],
            hair=_HAIRS[rng.integers(len(_HAIRS))],
            top=_colour(rng),
            trim=_colour(rng),
            bottom=_colour(rng, 0.8),
            shoes=_colour(rng),
            bag=_colour(rng) if rng.random() < 0.4 else None,
            pattern=str(rng.choice(["plain", "stripes", "jacket", "badge"])),
            shorts=rng.random() < 0.3,
            girth=rng.uniform(9, 13),
        )


@dataclass(frozen=True)
class Camera:
    wall: Colour
    ground: Colour
    gains: tuple[float, ...]
    blur: float

    @classmethod
    def random(cls, rng: Generator) -> Self:
        gains = rng.uniform(0.8, 1.1) * rng.uniform(0.9, 1.1, 3)
        return cls(_colour(rng, 0.35), _colour(rng, 0.25), tuple(gains), rng.uniform(0.2, 0.8))


def photograph(person: Person, camera: Camera, rng: Generator) -> Image.Image:
    """One sighting, with its own place in the frame, stride, clutter and noise."""
    image = Image.new("RGB", _SIZE, camera.wall)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, rng.uniform(55, 95), *_SIZE), camera.ground)
    for left, top in rng.uniform(-10, 70, (3, 2)):
        draw.rectangle((left, top, left + rng.uniform(4, 16), top + 30), _colour(rng, 0.3))
    image = image.resize((_SIZE[0] * _OVERSAMPLING, _SIZE[1] * _OVERSAMPLING))
    _draw_person(ImageDraw.Draw(image), person, rng)
    image = image.reduce(_OVERSAMPLING).filter(ImageFilter.GaussianBlur(camera.blur))
    pixels = np.asarray(image) * np.array(camera.gains) * rng.uniform(0.92, 1.08)
    return Image.fromarray((pixels + rng.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8))


def _draw_person(draw: ImageDraw.ImageDraw, person: Person, rng: Generator) -> None:
    centre, crown, zoom = rng.uniform(28, 36), rng.uniform(2, 9), rng.uniform(0.9, 1.02)
    stride, facing, girth = rng.uniform(0, 8), int(rng.choice([-1, 1])), person.girth

    def at(*places: tuple[float, float]) -> list[tuple[float, float]]:
        """From the body's frame, whose origin is the top of the head, to the canvas."""
        return [
            (_OVERSAMPLING * (centre + zoom * x), _OVERSAMPLING * (crown + zoom * y))
            for x, y in places
        ]

    def limb(colour: Colour, width: float, *places: tuple[float, float]) -> None:
        draw.line(at(*places), colour, round(_OVERSAMPLING * zoom * width), joint="curve")

    for side in (-1, 1):
        hip, foot = side * girth / 2, side * (girth / 2 + stride)
        knee = ((hip + foot) / 2, 86)
        limb(person.skin if person.shorts else person.bottom, 8, knee, (foot, 111))
        limb(person.bottom, girth, (hip, 60), knee)
        limb(person.shoes, 6, (foot - 4 * facing, 113), (foot + 7 * facing, 113))
        elbow = (side * (girth + 3 + stride / 3), 44)
        limb(person.skin, 5, elbow, (elbow[0] + facing * stride / 2, 64))
        limb(person.top, 7, (side * girth, 22), elbow)
    draw.rounded_rectangle(at((-girth, 19), (girth, 63)), 8, person.top)
    if person.pattern == "stripes":
        for y in range(27, 60, 9):
            limb(person.trim, 4, (-girth, y), (girth, y))
    elif person.pattern == "jacket":
        limb(person.trim, 7, (2 * facing, 20), (2 * facing, 62))
    elif person.pattern == "badge":
        draw.ellipse(at((-6, 29), (6, 43)), person.trim)
    if person.bag:
        limb(person.bag, 2, (facing * girth, 20), (-facing * girth, 54))
        limb(person.bag, 11, (-facing * girth, 50), (-facing * girth, 68))
    draw.ellipse(at((-7, 0), (7, 17)), person.hair)
    draw.ellipse(at((-5 + facing, 5), (5 + facing, 20)), person.skin)
