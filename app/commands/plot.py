"""Draw the lifelong benchmark's results."""

from pathlib import Path

from matplotlib.figure import Figure

from spred_reid.service.benchmark.lifelong import Results


def draw(results: Results, path: Path) -> None:
    """Plot each set's mAP after each night, above the time that each night took."""
    nights = results.nights
    figure = Figure(figsize=(max(7, 2 + 1.1 * len(nights)), 6), layout="constrained")
    accuracy, cost = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    seen = {night.dataset for night in nights}
    names = list(nights[-1].scores)
    for name in names:
        places = [place for place, night in enumerate(nights) if name in night.scores]
        scores = [nights[place].scores[name].mean_average_precision for place in places]
        accuracy.plot(places, scores, marker="o" if name in seen else "x")
    labels = [name if name in seen else f"{name} (unseen)" for name in names]
    legend = accuracy.legend(accuracy.lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    accuracy.set(ylabel="mAP", title="Accuracy after each night")
    accuracy.grid(alpha=0.3)

    places = list(range(len(nights)))
    cost.bar(places, [n.update_seconds for n in nights], 0.5, color="0.8", label="whole update")
    cost.bar(places, [n.training_seconds for n in nights], 0.5, color="0.4", label="training")
    cost.set_xticks(places, [night.name for night in nights], parse_math=False)
    cost.set(ylabel="seconds")
    cost.legend(loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(path, dpi=150)
