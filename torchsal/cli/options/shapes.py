"""The options `--line` and `--zone`."""

from collections.abc import Sequence

from torchsal.counting.shapes import Line, Point, Zone, check_shapes

FORMS = {"line": "NAME=X1,Y1,X2,Y2", "zone": "NAME=X1,Y1,X2,Y2,X3,Y3..."}


def _parse_points(option: str, text: str) -> tuple[str, list[Point]]:
    name, _, numbers = text.rpartition("=")
    try:
        values = [float(number) for number in numbers.split(",")]
    except ValueError:
        values = []
    if not name.strip() or len(values) % 2 or (len(values) != 4 if option == "line" else len(values) < 6):
        raise ValueError(f"expected {FORMS[option]}")
    return name, list(zip(values[::2], values[1::2], strict=True))


def parse_shapes(lines: Sequence[str], zones: Sequence[str]) -> tuple[tuple[Line, ...], tuple[Zone, ...]]:
    """Return the lines and the zones in the options."""
    parsed_lines, parsed_zones = [], []
    for option, text in [*(("line", text) for text in lines), *(("zone", text) for text in zones)]:
        try:
            name, points = _parse_points(option, text)
            if option == "line":
                parsed_lines.append(Line(name, *points))
            else:
                parsed_zones.append(Zone(name, points))
        except ValueError as error:
            raise ValueError(f"--{option} {text}: {error}") from error
    check_shapes(parsed_lines, parsed_zones)
    return tuple(parsed_lines), tuple(parsed_zones)
