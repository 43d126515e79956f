"""Draws a horizontal bar chart as SVG. It has its own background, so it is readable on a light or a dark page."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _LABELS, _ROW, _TOP = 780, 340, 28, 44


class Bar(NamedTuple):
    label: str
    value: float
    is_highlighted: bool


def bar_chart(title: str, bars: Sequence[Bar]) -> str:
    scale = (_WIDTH - _LABELS - 70) / max(bar.value for bar in bars)
    height = _TOP + _ROW * len(bars) + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" font-family="sans-serif" font-size="13">',
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#ffffff"/>',
        f'<text x="16" y="26" font-size="15" font-weight="bold" fill="#1f2328">{escape(title)}</text>',
    ]
    for row, (label, value, is_highlighted) in enumerate(bars):
        top, length = _TOP + _ROW * row, value * scale
        colour = "#d9480f" if is_highlighted else "#adb5bd"
        lines += [
            f'<text x="{_LABELS - 10}" y="{top + 14}" text-anchor="end" fill="#1f2328">{escape(label)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length:.1f}" height="19" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 6:.1f}" y="{top + 14}" fill="#1f2328">{value:.1f}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
