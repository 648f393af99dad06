"""Pictures."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from mutfuzz.model.verdict import Layer
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.files import write_file


def _render(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=110, metadata={"Creator": None, "Date": None} if kind == "svg" else None)
    return image.getvalue()


def over_time(series: Mapping[str, Sequence[tuple[float, float]]], label: str) -> bytes:
    """An SVG of running totals, each a list of seconds and values."""
    figure = Figure(figsize=(5.5, 2.8), layout="constrained")
    axes = figure.subplots()
    longest = max((points[-1][0] for points in series.values() if points), default=0)
    unit, name = (3600, "hours") if longest > 3 * 3600 else (60, "minutes")
    for title, points in series.items():
        axes.step([x / unit for x, _ in points], [y for _, y in points], where="post", label=title)
    axes.set(xlabel=name, ylabel=label, xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    if len(series) > 1:
        axes.legend(frameon=False, fontsize="small")
    return _render(figure, "svg")


def error_by_depth(layers: Sequence[Layer], path: Path) -> None:
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    axes = figure.subplots()
    for status, colour in (("agrees", "tab:blue"), ("differs", "tab:red")):
        points = [(i, max(x.error, 1e-9)) for i, x in enumerate(layers) if x.status == status and x.error is not None]
        axes.plot([i for i, _ in points], [error for _, error in points], "o", markersize=4, color=colour, label=status)
    if first := next(((i, layer) for i, layer in enumerate(layers) if layer.status == "differs"), None):
        axes.axvline(first[0], color="tab:red", linewidth=0.8, label=f"from {first[1].name}".replace("$", r"\$"))
    axes.set(xlabel="layer", ylabel="relative error", yscale="log")
    axes.legend(frameon=False)
    try:
        write_file(path, _render(figure, path.suffix[1:] or "png"))
    except ValueError:
        raise MutfuzzError(f"{path}: cannot draw in this format; use .png, .svg or .pdf") from None
