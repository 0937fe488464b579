"""The command that runs the lifelong benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, err, out
from spred_reid.app.commands.updates import Backbone, EffortOption, Iterations, Recipe, Seed
from spred_reid.common.errors import InvalidInputError

if TYPE_CHECKING:
    from spred_reid.service.benchmark.lifelong import Results

_PLOT_FORMATS = (".png", ".svg", ".pdf")


def benchmark(
    datasets: Annotated[list[Path], typer.Argument(help="Folders, in the order to learn them.")],
    unseen: Annotated[
        list[Path] | None, typer.Option(help="A set to test on but not learn. May be repeated.")
    ] = None,
    label_rate: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The share of crops to label, by default 0.1."),
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use labels-NAME.csv instead of a rate.")
    ] = None,
    manifest: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use train-NAME.csv, which may have tracks and times."),
    ] = None,
    max_people: Annotated[
        int | None, typer.Option(min=2, help="Learn only this many people of each set.")
    ] = None,
    nights: Annotated[
        int, typer.Option(min=1, help="Deal each set into nights: by time, or else by person.")
    ] = 1,
    recipe: Recipe = None,
    backbone: Backbone = None,
    effort: EffortOption = None,
    iterations: Iterations = None,
    seed: Seed = None,
    plot: Annotated[Path, typer.Option(help="The plot to write: a .png, .svg or .pdf.")] = Path(
        "benchmark.png"
    ),
    keep: Annotated[
        Path | None, typer.Option(help="Keep the installation in this new folder.")
    ] = None,
    json: Json = False,
) -> None:
    """Learn data sets in turn, and report accuracy, forgetting and time.

    A folder holds train.csv, query.csv and gallery.csv, or is laid out like Market-1501.
    Your own installation is not touched.
    """
    from spred_reid.app.commands.plot import draw
    from spred_reid.formats.datasets import Dataset
    from spred_reid.service.benchmark import lifelong
    from spred_reid.service.benchmark.splits import Protocol
    from spred_reid.service.updates.options import Options

    if plot.suffix.lower() not in _PLOT_FORMATS or not plot.parent.is_dir():
        raise InvalidInputError(f"Cannot write {plot}. Name a .png, .svg or .pdf in a folder.")
    if labels is not None and label_rate is not None:
        raise InvalidInputError("--label-rate does not apply with --labels. Leave one out.")
    if keep and keep.exists():
        raise InvalidInputError(f"{keep} exists, and the benchmark starts afresh. Name a new one.")
    learned = [Dataset(path.absolute()) for path in datasets]
    only_tested = [Dataset(path.absolute()) for path in unseen or ()]
    with terminal.throwaway_installation(keep), terminal.progress() as report:
        installation = terminal.open_installation()
        results = lifelong.run(
            installation,
            learned,
            only_tested,
            Protocol(
                0.1 if label_rate is None else label_rate,
                labels,
                manifest,
                max_people,
                nights,
                seed or 0,
            ),
            Options(
                recipe=recipe, backbone=backbone, effort=effort, iterations=iterations, seed=seed
            ),
            report=report,
            note=err.print,
        )
        installation.close()
    if json:
        terminal.print_json(results)
    else:
        _print(results)
    draw(results, plot)
    err.print(f"Wrote {plot}.")


def _print(results: Results) -> None:
    names = list(results.nights[-1].scores)
    terminal.print_table(
        ["after", "labels", "gates", "training", "update", *names],
        [
            (
                night.name,
                f"{night.label_rate:.1%}",
                night.outcome,
                f"{night.training_seconds:.0f} s",
                f"{night.update_seconds:.0f} s",
                *(
                    score and f"{score.mean_average_precision:.1f} / {score.rank1:.1f}"
                    for score in map(night.scores.get, names)
                ),
            )
            for night in results.nights
        ],
    )
    for title, average in (("Seen", results.seen), ("Unseen", results.unseen)):
        if average:
            out.print(f"{title} mAP / Rank-1: {average.mean_average_precision} / {average.rank1}")
    for name, loss in results.forgetting.items():
        out.print(f"Forgotten of {name}: {loss:.1f} mAP")
