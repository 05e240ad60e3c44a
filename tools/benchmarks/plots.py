"""Small SVG charts, so that the benchmarks need no plotting library."""

from collections.abc import Mapping, Sequence
from html import escape

from harness.appliance import Json

COLOURS = ["#1b6ca8", "#d1495b", "#2e8b57", "#b8860b", "#6a4c93", "#555555", "#00a6a6", "#e07b00"]


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#000") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def line(points: Sequence[tuple[float, float]], colour: str = "#000") -> str:
    places = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
    return f'<polyline points="{places}" fill="none" stroke="{colour}"/>'


def document(width: int, height: int, parts: Sequence[str]) -> str:
    attributes = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>'
    return "\n".join([start, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])


def line_chart(series: Mapping[str, Sequence[tuple[float, float]]], x_title: str, y_title: str) -> str:
    left, bottom, width, height = 70, 330, 560, 300
    most_x, most_y = (
        max((point[axis] for points in series.values() for point in points), default=0) or 1
        for axis in (0, 1)
    )
    parts = [
        line([(left, bottom - height), (left, bottom), (left + width, bottom)]),
        text(left, 18, y_title),
        text(left + width, bottom + 34, x_title, "end"),
    ]
    for step in range(5):
        parts.append(text(left + width * step / 4, bottom + 16, f"{most_x * step / 4:.3g}", "middle"))
        parts.append(text(left - 6, bottom + 4 - height * step / 4, f"{most_y * step / 4:.3g}", "end"))
    for number, (name, points) in enumerate(series.items()):
        colour = COLOURS[number % len(COLOURS)]
        places = [(left + width * x / most_x, bottom - height * y / most_y) for x, y in sorted(points)]
        parts += [line(places, colour), text(left, bottom + 50 + 16 * number, name, colour=colour)]
        parts += [f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{colour}"/>' for x, y in places]
    return document(left + width + 30, bottom + 50 + 16 * len(series), parts)


def target_chart(rows: Sequence[Json]) -> str:
    """Each ratio over its target, with its spread."""
    left, scale = 520, 130
    rows = [row for row in rows if "ratio" in row and row["target"]]
    parts = [text(left + scale, 16, "target", "middle")]
    for number, row in enumerate(rows):
        y = 28 + 22 * number
        middle, low, high = (
            scale * min(value / row["target"], 2.5) for value in (row["ratio"], *row["spread"])
        )
        colour = COLOURS[row["ratio"] < row["target"]]
        parts.append(text(left - 8, y + 12, f"{row['name']} / {row['baseline']}: {row['ratio']:.2f}", "end"))
        parts += [
            f'<rect x="{left}" y="{y}" width="{middle:.0f}" height="15" fill="{colour}"/>',
            line([(left + low, y + 8), (left + high, y + 8)]),
        ]
    return document(
        left + 340,
        36 + 22 * len(rows),
        [*parts, line([(left + scale, 22), (left + scale, 30 + 22 * len(rows))])],
    )
