"""What all figures share. Each result draws itself, and matplotlib loads only when one is asked for."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from crossedge.errors import require
from crossedge.storage.export.tables import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, RED, GREY = "#2166ac", "#d6402b", "#8a8f98"
STYLE: Any = {
    "text.parse_math": False,  # a $ in a label is a $
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
MAX_NAMES, MAX_BARS = 40, 20


def figure(draw: "Callable[[Axes], None]") -> "Figure":
    import matplotlib.figure

    with matplotlib.rc_context(STYLE):
        made = matplotlib.figure.Figure(figsize=(7.5, 4.2), layout="constrained")
        draw(made.add_subplot())
    return made


def render(drawn: "Figure", file: Path | IO[bytes], kind: str = "png") -> None:
    import matplotlib

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn.savefig(file, format=kind, dpi=130)


def save(drawn: "Figure", path: str | Path) -> None:
    kind = Path(path).suffix.lower()[1:]
    require(kind in ("png", "svg", "pdf"), f"{path} has an unknown ending; use .png, .svg or .pdf.")
    with replacing(path) as temporary:
        render(drawn, temporary, kind)


def set_height(axes: "Axes", inches: float) -> None:
    axes.figure.set_figheight(inches)  # type: ignore[union-attr]


def shortened(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= 24 else name[:23] + "…" for name in names]


def bars(axes: "Axes", values: Mapping[str, float], label: str) -> None:
    names = list(values)[:MAX_BARS]
    axes.barh(range(len(names)), [values[name] for name in names], color=BLUE)
    axes.set_yticks(range(len(names)), shortened(names))
    axes.invert_yaxis()
    axes.set_xlabel(label)
