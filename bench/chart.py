"""Draws how many times faster silt is than each peer, as SVG bars on a logarithmic scale."""

import math
from html import escape

LABELS, SCALE, ROW, TOP = 430, 150, 24, 28
TICKS = (1, 2, 5, 10, 20, 50, 100)


def position(ratio: float) -> float:
    return round(LABELS + SCALE * math.log10(ratio), 1)


def draw(ratios: list[tuple[str, float]]) -> str:
    bottom = TOP + ROW * len(ratios)
    width = position(max(TICKS[-1], *(ratio for _, ratio in ratios))) + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 8}" font-family="sans-serif" '
        'font-size="13"><title>How many times faster silt is than its peer</title>',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for tick in TICKS:
        x = position(tick)
        parts.append(f'<path d="M{x} {TOP - 6}V{bottom}" stroke="#ddd"/><text x="{x}" y="16" text-anchor="middle">{tick}x</text>')
    for row, (label, ratio) in enumerate(ratios):
        y, (left, right) = TOP + ROW * row, sorted((position(1), position(ratio)))
        parts.append(
            f'<text x="{LABELS - 24}" y="{y + 14}" text-anchor="end">{escape(label)}</text>'
            f'<rect x="{left}" y="{y + 2}" width="{right - left:.1f}" height="16" fill="#2f6f9f"/>'
            f'<text x="{right + 5:.1f}" y="{y + 14}">{ratio:.1f}x</text>'
        )
    return "\n".join([*parts, "</svg>\n"])
