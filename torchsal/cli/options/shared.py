"""The options that several commands take, as Typer declares them, and their parsing into `Settings`."""

import math
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from typer import Option
from typer.core import TyperOption

from torchsal.cli.options.settings import DEFAULT_SAVE, SHORT_SIDE, Settings, parse_save, parse_time
from torchsal.counting.activity import GAP, PAD

OUTPUT_NAMES = (
    "maps, masks, boxes, objects, tracks, events, counts, activity, clips, mot, coco, overlay, cutout, rgba, prores, "
    "reframe and report"
)
# The options that the report's command leaves out, since they only say where the results go and who computes them.
NOT_REPEATED = {"output", "overwrite", "append", "ray", "workers"}


class Method(StrEnum):
    longterm = "longterm"
    paper = "paper"
    online = "online"


class Features(StrEnum):
    color = "color"
    dinov2 = "dinov2"


class Refine(StrEnum):
    sam2 = "sam2"


def _parse_seconds(text: str) -> float:
    try:
        return parse_time(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


def _parse_lag(text: str) -> float:
    if not (seconds := _parse_seconds(text)):
        raise typer.BadParameter("expected more than 0 seconds; --method online has no delay")
    return seconds


def _parse_rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise typer.BadParameter(f"expected a number of frames a second above 0, got {text!r}")


_seconds_option = partial(Option, parser=_parse_seconds, metavar="S")
_time_option = partial(Option, parser=_parse_seconds, metavar="TIME")

Repeated = list[str] | None
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the results.")]
MethodOption = Annotated[Method, Option(help="longterm looks ahead; online does not; paper is a baseline.")]
FeaturesOption = Annotated[Features, Option(help="What appearance is matched on. dinov2 downloads weights.")]
FeaturesFrom = Annotated[str | None, Option(metavar="WEIGHTS", help="A folder or hub name for --features.")]
Weights = Annotated[str | None, Option(metavar="FILE", help="A saved state dict of the model.")]
Device = Annotated[str | None, Option(metavar="D", help="Such as cpu or cuda:1. By default a GPU, if any.")]
ChunkSize = Annotated[int | None, Option(min=1, metavar="N", help="Frames at once. Lower it to save memory.")]
Fps = Annotated[float, Option(min=0.01, max=1000, metavar="RATE", help="The frame rate of a folder of frames.")]
Size = Annotated[str | None, Option(metavar="WxH", help="Scale --save reframe to this size, such as 1080x1920.")]
Zones = Annotated[Repeated, Option(metavar="NAME=X1,Y1,X2,Y2,X3,Y3...", help="Time the visits to this polygon.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what torchsal wrote in the output folder.")]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace the output file if it exists.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


class RunOptions(NamedTuple):
    """The options that `run` and `batch` share, in the order of their help."""

    method: MethodOption = Method.longterm
    features: FeaturesOption = Features.color
    refine: Annotated[Refine | None, Option(help="Refine the masks with SAM 2, which downloads weights.")] = None
    features_from: FeaturesFrom = None
    refine_from: Annotated[str | None, Option(metavar="WEIGHTS", help="A folder or hub name for --refine.")] = None
    weights: Weights = None
    device: Device = None
    rate: Annotated[
        float | None,
        Option(
            parser=_parse_rate,
            metavar="FPS",
            help="Analyse at most this many frames a second. Every frame gets results.",
        ),
    ] = None
    short_side: Annotated[
        int, Option(min=32, metavar="N", help="The size at which frames are analysed. Less is faster, and coarser.")
    ] = SHORT_SIDE
    chunk_size: ChunkSize = None
    no_graphs: Annotated[bool, Option("--no-graphs", help="Use no CUDA graphs: slower, in less memory.")] = False
    save: Annotated[str, Option(metavar="LIST", help=f"Any of {OUTPUT_NAMES}.")] = DEFAULT_SAVE
    fps: Fps = 24.0
    aspect: Annotated[
        str | None, Option(metavar="W:H", help="The shape of --save reframe. By default that of --size, or 9:16.")
    ] = None
    size: Size = None
    start: Annotated[float | None, _time_option(help="Begin here: 90, 1:30 or 0:01:30.5.")] = None
    end: Annotated[float | None, _time_option(help="Stop before this time.")] = None
    partial: Annotated[bool, Option("--partial", help="Read what there is of a truncated file.")] = False
    keep: Annotated[
        Repeated,
        Option(metavar="[ID=]FRAME:PLACE", help="Return only what is named so. PLACE is X,Y, X1,Y1,X2,Y2 or a mask."),
    ] = None
    add: Annotated[
        Repeated, Option(metavar="[ID=]FRAME:PLACE", help="Add that thing, or a part to object ID, and leave all else.")
    ] = None
    drop: Annotated[Repeated, Option(metavar="FRAME:PLACE", help="That thing is background in its shot.")] = None
    ignore: Annotated[Repeated, Option(metavar="PLACE", help="That box or mask is always background.")] = None
    min_size: Annotated[
        int, Option(min=0, metavar="PIXELS", help="Drop objects whose box never has a side this long.")
    ] = 0
    min_seconds: Annotated[float, _seconds_option(help="Drop objects that last less long.")] = 0.0
    line: Annotated[
        Repeated, Option(metavar="NAME=X1,Y1,X2,Y2", help="Count the objects whose feet cross this segment.")
    ] = None
    zone: Zones = None
    gap: Annotated[float, _seconds_option(help="Activity that is closer is one span.")] = GAP
    pad: Annotated[float, _seconds_option(help="Clips begin and end this far outside a span.")] = PAD
    lag: Annotated[
        float | None,
        _seconds_option(parser=_parse_lag, help="Results are at most this late: 2 if live, and no limit for a file."),
    ] = None


def add_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the `RunOptions`, ahead of its keyword-only parameters. Typer reads options from a signature.

    The command must accept any keywords, and gets their values from `parse_settings`.
    """
    parameters = signature(command).parameters.values()
    first = [parameter for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    last = [parameter for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    shared = signature(RunOptions).parameters.values()
    command.__signature__ = signature(command).replace(parameters=[*first, *shared, *last])  # type: ignore[attr-defined]
    return command


def _changed_options(context: typer.Context) -> tuple[tuple[str, str | None], ...]:
    """Return each option of `run` or `batch` that differs from its default, with its value unless it is a flag."""
    changed = []
    for option in context.command.params:
        value = context.params.get(option.name or "")
        if isinstance(option, TyperOption) and option.name not in NOT_REPEATED and value not in (None, option.default):
            values = value if isinstance(value, list | tuple) else [value]
            changed += [(option.opts[0], None if item is True else str(item)) for item in values]
    return tuple(changed)


def parse_settings(context: typer.Context) -> Settings:
    """Check and parse a command's `RunOptions`."""
    from torchsal.cli.options.geometry import parse_reframing, parse_shapes
    from torchsal.cli.options.hints import find_hint_files, parse_hints
    from torchsal.io.part import Part

    options = context.params
    Part(options["start"], options["end"]).check()
    hints = parse_hints(*(options[name] or () for name in ("keep", "drop", "ignore", "add")))
    lines, zones = parse_shapes(options["line"] or (), options["zone"] or ())
    save = parse_save(options["save"], bool(lines or zones))
    aspect, size = parse_reframing(options["aspect"], options["size"], save)
    return Settings(**{name: options[name] for name in Settings._fields if name in options})._replace(
        save=save,
        graphs=not options["no_graphs"],
        aspect=aspect,
        size=size,
        hints=hints,
        lines=lines,
        zones=zones,
        hint_files=find_hint_files(options),
        typed_options=_changed_options(context),
    )
