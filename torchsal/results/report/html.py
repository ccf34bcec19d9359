"""Renders the self-contained HTML pages. Every value is escaped, so that a file's name stays text."""

import base64
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("torchsal.results.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render a template piece by piece, so that an embedded video is never whole in memory."""
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(TEMPLATES.get_template(template).generate(values))


def jpeg_data_uri(image: np.ndarray) -> str:
    """Return an RGB image as a data URI."""
    data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return "data:image/jpeg;base64," + base64.b64encode(data.data).decode()


def base64_pieces(path: Path) -> Iterator[str]:
    """Yield a file's base64 in pieces that can be joined."""
    with path.open("rb") as file:
        while piece := file.read(3 << 18):  # A multiple of 3 bytes needs no padding.
            yield base64.b64encode(piece).decode()


def polyline(xs: Iterable[float], ys: Iterable[float]) -> str:
    """Return SVG points in a box of 1000 by 1000 for coordinates in [0, 1], with y upwards."""
    return " ".join(f"{1000 * x:.1f},{1000 - 1000 * y:.0f}" for x, y in zip(xs, ys, strict=True))
