"""The look that all charts share, and their way from matplotlib to inline SVG."""

import io
import re
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, GREY, RED, INK = "#2563a8", "#8a94a1", "#b4432f", "#4b5563"
_STYLE = {
    "svg.fonttype": "none",  # text stays text, in the browser's fonts
    "text.parse_math": False,
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#c9ced6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebef",
    "xtick.color": "#c9ced6",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "ytick.left": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "legend.handlelength": 1.5,
    "legend.columnspacing": 1.2,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
P = ParamSpec("P")


def chart(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    """Turns a function that draws on axes into one that returns an `<svg>` element."""

    @wraps(draw)
    def svg(*args: P.args, **kwargs: P.kwargs) -> Markup:
        # The salt keeps one chart's clip paths and markers apart from another's.
        with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": draw.__name__}]):
            figure = Figure(figsize=(5.2, 3))
            # Fixed margins: a layout engine would draw everything twice.
            axes = figure.add_axes((0.135, 0.16, 0.84, 0.74))
            axes.locator_params(nbins=5)
            draw(axes, *args, **kwargs)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(loc="lower left", bbox_to_anchor=(0, 1.03), ncols=4)
            text = io.StringIO()
            figure.savefig(text, format="svg", metadata=_NO_METADATA, transparent=True)
        element = text.getvalue()[text.getvalue().index("<svg") :]
        return Markup(re.sub(r'<g id="[^"]*"', "<g", element))  # these ids repeat in every chart

    return svg
