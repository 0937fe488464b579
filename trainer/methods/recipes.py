"""The recipes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from spred_reid.trainer.job import RecipeName
from spred_reid.trainer.methods.base import Method, TrainingContext
from spred_reid.trainer.methods.open_set import OpenSet
from spred_reid.trainer.methods.spred import transforms
from spred_reid.trainer.methods.spred.method import Spred


@dataclass(frozen=True)
class Recipe:
    method: Callable[[TrainingContext], Method]
    views: int = 1
    """How many pictures each crop of a batch becomes."""
    published: bool = False
    """Whether it is the paper's: its schedule on ResNet-50, DANet, and anchors from labels."""


RECIPES: dict[RecipeName, Recipe] = {
    "open": Recipe(OpenSet),
    "spred": Recipe(
        partial(Spred, views_at=transforms.standard, structure_weight=4), published=True
    ),
    "spred-strong": Recipe(
        partial(Spred, views_at=transforms.weak_and_strong, structure_weight=1),
        views=2,
        published=True,
    ),
}
