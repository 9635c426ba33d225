"""Lines and dots on a pair of axes, as an SVG image. Matplotlib would take longer over them than a small run does."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from itertools import compress
from typing import Any

import numpy as np

BLUE = "#1f6fd0"
GREY = "#8a94a3"
WIDTH = 480  # of a panel, in pixels
HEIGHT = 270  # of its axes
LETTER = 7  # about the width of a digit
LINE = 18  # and the height of a line of the legend
NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # one of these would blank the whole image


@dataclass
class Series:
    """Some points. Those that are NaN are left out, and an infinite one lies beyond the edge."""

    x: Any
    y: Any
    colour: str = BLUE
    dots: bool = True
    joined: bool = False
    dashed: bool = False
    label: str = ""  # for the legend
    names: Sequence[Any] = ()  # to write beside the points

    def drawn(self, across: "Axis", up: "Axis") -> str:
        places = np.column_stack([across.place(self.x), up.place(self.y)])
        is_drawn = ~np.isnan(places).any(axis=1)
        points = places[is_drawn].round(1).tolist()
        parts = []
        for name, (x, y) in zip(compress(map(str, self.names), is_drawn), points, strict=False):
            start = min(x + 5, across.length - LETTER * len(name))  # so that the edge does not cut it off
            parts.append(f'<text x="{start}" y="{y - 4}">{escape(name)}</text>')
        if self.joined:
            parts.append(self.stroke(" ".join(f"{x},{y}" for x, y in points)))
        if self.dots:
            radius = 3 if len(points) < 100 else 2
            circles = "".join(f'<circle cx="{x}" cy="{y}" r="{radius}"/>' for x, y in points)
            parts.append(f'<g fill="{self.colour}" fill-opacity="{0.8 if len(points) < 500 else 0.35}">{circles}</g>')
        return "".join(parts)

    def stroke(self, points: str) -> str:
        style = f'fill="none" stroke="{self.colour}" stroke-width="1.6" stroke-dasharray="{4 * self.dashed}"'
        return f'<polyline points="{points}" {style}/>'


line = partial(Series, colour=GREY, dots=False, joined=True)


class Axis:
    """A scale that covers these values with a margin, and has its ticks at round numbers."""

    def __init__(self, values: list[Any], length: float, is_share: bool = False) -> None:
        finite = np.ma.masked_invalid(np.concatenate(values).astype(float)).compressed().tolist() or [0.0]
        size = max(map(abs, finite)) or 1
        span = max(finite) - min(finite)
        margin = (span if span > 1e-9 * size else size) / 20
        ends = [min(finite) - margin, max(finite) + margin]
        self.low, self.high = np.clip(ends, 0, 1) if is_share else ends
        self.length = length  # in pixels. It is negative upwards
        least = (self.high - self.low) / (4 if size > 1e6 and length > 0 else 8)  # long numbers need room across
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(least))
        step = max(steps[steps >= least][0], all(value.is_integer() for value in finite))
        ticks = step * np.arange(np.ceil(self.low / step), self.high / step + 1e-6) + 0.0  # and not -0
        self.ticks = dict(zip((f"{tick:,.12g}" for tick in ticks), self.place(ticks).round(1), strict=True))

    def place(self, values: Any) -> np.ndarray:
        span = self.high - self.low
        near = np.asarray(values, float).clip(self.low - 100 * span, self.high + 100 * span)
        return (near - self.low) / span * self.length


@dataclass
class Panel:
    x_label: str
    y_label: str
    series: list[Series]
    guides: Sequence[Series] = ()  # they lie behind, and are cut off where the axes end
    is_share: bool = False  # the y axis must not pass 0 or 1

    def drawn(self) -> str:
        """With the x axis at a height of 0."""
        up = Axis([each.y for each in self.series], -HEIGHT, self.is_share)
        left = 34 + LETTER * max(map(len, up.ticks), default=0)
        width = WIDTH - left - 24
        across = Axis([each.x for each in self.series], width)
        axes = [f"M0 {-HEIGHT}V0H{width}", *(f"M{x} 0v4" for x in across.ticks.values())]
        axes += [f"M0 {y}h-4" for y in up.ticks.values()]
        return f"""<g transform="translate({left})">
<svg y="{-HEIGHT}" width="{width}" height="{HEIGHT}" viewBox="0 {-HEIGHT} {width} {HEIGHT}">
{"".join(each.drawn(across, up) for each in self.guides)}</svg>
{"".join(each.drawn(across, up) for each in self.series)}
<path d="{"".join(axes)}" fill="none" stroke="#1c2430"/>
<g text-anchor="end">{"".join(f'<text x="-7" y="{y + 4}">{text}</text>' for text, y in up.ticks.items())}</g>
<g text-anchor="middle">{"".join(f'<text x="{x}" y="18">{text}</text>' for text, x in across.ticks.items())}
<text x="{width / 2}" y="38">{escape(self.x_label)}</text>
<text transform="translate({18 - left} {-HEIGHT / 2}) rotate(-90)">{escape(self.y_label)}</text></g></g>"""


def figure(*panels: Panel) -> str:
    """The panels side by side over one legend, as an address for an <img>."""
    width = WIDTH * len(panels)
    parts = [f'<g transform="translate({WIDTH * place})">{each.drawn()}</g>' for place, each in enumerate(panels)]
    legend = {each.label: each for panel in panels for each in (*panel.series, *panel.guides) if each.label}
    x = width
    y = 44
    for label, series in legend.items():
        room = 44 + LETTER * len(label)
        if x + room > width:
            x = 60
            y += LINE
        parts.append(
            f'{series.stroke(f"{x},{y - 4} {x + 20},{y - 4}")}<text x="{x + 26}" y="{y}">{escape(label)}</text>'
        )
        x += room
    height = HEIGHT + y + LINE
    image = f"""<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"
viewBox="0 {-HEIGHT - 12} {width} {height}" font-family="system-ui, sans-serif" font-size="13" fill="#1c2430">
{"".join(parts)}</svg>"""
    return address(NOT_XML.sub("?", image).encode(errors="replace"), "svg+xml")


def address(image: bytes, kind: str) -> str:
    """An address for an <img> that holds the image itself."""
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
