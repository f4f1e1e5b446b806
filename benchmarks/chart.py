"""The GPU benchmark's gains as an SVG bar chart, on a logarithmic scale."""

from html import escape
from math import log2

_COLOURS = {"tuned": "#999999", "tuned_launch": "#666666", "drop_in": "#56b4e9", "allow": "#0072b2"}
_LABELS = {
    "tuned": "by hand",
    "tuned_launch": "by hand, new launch",
    "drop_in": "warpwise",
    "allow": "warpwise --allow",
}
_BAR, _GAP, _ORIGIN, _PER_DOUBLING, _WIDTH = 13, 10, 170, 75, 760


def chart(record: dict) -> str:
    parts = [
        f'<text x="8" y="18" font-weight="bold">Times as fast as the plain kernel on {escape(record["card"])}</text>'
    ]
    y = 32
    for name, rows in record["kernels"].items():
        parts.append(f'<text x="8" y="{y + 11}">{escape(name)}</text>')
        for version in (version for version in _COLOURS if version in rows):
            gain = rows["plain"]["seconds"] / rows[version]["seconds"]
            left, right = sorted((_ORIGIN, _ORIGIN + round(log2(gain) * _PER_DOUBLING)))
            parts.append(
                f'<rect x="{left}" y="{y}" width="{right - left + 1}" height="{_BAR - 2}" fill="{_COLOURS[version]}"/>'
            )
            parts.append(f'<text x="{right + 6}" y="{y + 10}" font-size="11">{gain:.2f}x {_LABELS[version]}</text>')
            y += _BAR
        y += _GAP
    size = f'width="{_WIDTH}" height="{y}"'
    frame = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([frame, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
