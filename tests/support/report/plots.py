"""Draw a figure's measurements. Quoted numbers are never drawn."""

import io
import textwrap

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000", "#f0e442")
MARKERS = "osD^v<>"
COLUMNS = 2


def distinct(points, key):
    return list(dict.fromkeys(point[key] for point in points))


def plot(figure):
    """SVG, or None if there are only tables."""
    panels = [each for each in figure["panels"] if each["kind"] != "table" and each["measured"]]
    if not panels:
        return None
    columns, rows = min(len(panels), COLUMNS), -(-len(panels) // COLUMNS)
    with matplotlib.rc_context({"font.size": 9}):
        canvas = Figure((6 * columns, 3.6 * rows), layout="constrained")
        canvas.suptitle(f"{figure['name']}: {figure['title']}")
        for number, panel in enumerate(panels, 1):
            _draw(canvas.add_subplot(rows, columns, number), panel)
        svg = io.BytesIO()
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _draw(axes, panel):
    names, labels = distinct(panel["measured"], "series"), distinct(panel["measured"], "x")
    for index, name in enumerate(names):
        points = [point for point in panel["measured"] if point["series"] == name]
        if panel["kind"] == "line":
            points.sort(key=lambda point: point["x"])
        values = [point["value"] for point in points]
        style = {
            "label": name,
            "color": COLOURS[index % len(COLOURS)],
            "capsize": 2,
            "yerr": [
                [point["value"] - min(point["samples"]) for point in points],
                [max(point["samples"]) - point["value"] for point in points],
            ],
        }
        if panel["kind"] == "line":
            marker = MARKERS[index % len(MARKERS)]
            axes.errorbar([point["x"] for point in points], values, marker=marker, **style)
        else:
            width = 0.8 / len(names)
            shift = (index + 0.5) * width - 0.4
            axes.bar([labels.index(point["x"]) + shift for point in points], values, width, **style)
    if panel["kind"] == "bar":
        wrapped = [textwrap.fill(str(label), max(10, 70 // len(labels))) for label in labels]
        slant = {"rotation": 40, "ha": "right"} if len(labels) > 7 else {}
        axes.set_xticks(range(len(labels)), map(str, labels) if slant else wrapped, **slant)
    elif panel["log_x"]:
        axes.set_xscale("log")
    if panel["log_y"]:
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=min(0, *(min(point["samples"]) for point in panel["measured"])))
    axes.set(title=panel["title"], xlabel=panel["x"], ylabel=textwrap.fill(panel["y"], 40))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(
        frameon=False, ncols=min(len(names), 2), loc="upper center", bbox_to_anchor=(0.5, -0.25)
    )
