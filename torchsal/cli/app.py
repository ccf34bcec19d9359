"""The commands and their options. Each command imports what it needs, so that `--help` stays quick."""

import json
import sys
from collections.abc import Sequence
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from torchsal.cli.command import given_options
from torchsal.cli.options.addresses import hide_addresses, resolve_input
from torchsal.cli.options.settings import DEFAULT_SAVE, Settings, find_hint_files, parse_save, parse_time
from torchsal.cli.signals import ending_by
from torchsal.cli.terminal import describe, is_expected, plain_warnings, printable, progress_bars, say
from torchsal.counting.activity import GAP, PAD

app = typer.Typer(
    help="Find what moves in a video, with no prompt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Method(StrEnum):
    longterm = "longterm"
    paper = "paper"
    online = "online"


class Features(StrEnum):
    color = "color"
    dinov2 = "dinov2"


class Refine(StrEnum):
    sam2 = "sam2"


class Page(StrEnum):
    report = "report"


def _seconds(text: str) -> float:
    try:
        return parse_time(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from error


def _lag(text: str) -> float:
    if not (seconds := _seconds(text)):
        raise typer.BadParameter("expected more than 0 seconds; --method online has no delay")
    return seconds


OUTPUT_NAMES = (
    "maps, masks, boxes, objects, tracks, events, counts, activity, clips, mot, coco, overlay, cutout, rgba, prores, "
    "reframe and report"
)

Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")]
MethodOption = Annotated[Method, typer.Option(help="longterm looks ahead; online does not; paper is a baseline.")]
FeaturesOption = Annotated[Features, typer.Option(help="What appearance is matched on. dinov2 downloads weights.")]
RefineOption = Annotated[Refine | None, typer.Option(help="Refine the masks with SAM 2, which downloads weights.")]
FeaturesFrom = Annotated[str | None, typer.Option(metavar="WEIGHTS", help="A folder or hub name for --features.")]
RefineFrom = Annotated[str | None, typer.Option(metavar="WEIGHTS", help="A folder or hub name for --refine.")]
Weights = Annotated[str | None, typer.Option(metavar="FILE", help="A saved state dict of the model.")]
Device = Annotated[str | None, typer.Option(metavar="D", help="Such as cpu or cuda:1. By default a GPU, if any.")]
ChunkSize = Annotated[int | None, typer.Option(min=1, metavar="N", help="Frames at once. Lower it to save memory.")]
NoGraphs = Annotated[bool, typer.Option("--no-graphs", help="Use no CUDA graphs: slower, in less memory.")]
Save = Annotated[str, typer.Option(metavar="LIST", help=f"Any of {OUTPUT_NAMES}.")]
Fps = Annotated[float, typer.Option(min=0.01, max=1000, metavar="RATE", help="The frame rate of a folder of frames.")]
Aspect = Annotated[
    str | None, typer.Option(metavar="W:H", help="The shape of --save reframe. By default that of --size, or 9:16.")
]
Size = Annotated[str | None, typer.Option(metavar="WxH", help="Scale --save reframe to this size, such as 1080x1920.")]
Start = Annotated[
    float | None, typer.Option(parser=_seconds, metavar="TIME", help="Begin here: 90, 1:30 or 0:01:30.5.")
]
End = Annotated[float | None, typer.Option(parser=_seconds, metavar="TIME", help="Stop before this time.")]
Partial = Annotated[bool, typer.Option("--partial", help="Read what there is of a truncated file.")]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="[ID=]FRAME:PLACE", help="Return only what is named so. PLACE is X,Y, X1,Y1,X2,Y2 or a mask."),
]
Add = Annotated[
    list[str] | None,
    typer.Option(metavar="[ID=]FRAME:PLACE", help="Add that thing, or a part to object ID, and leave all else."),
]
Drop = Annotated[list[str] | None, typer.Option(metavar="FRAME:PLACE", help="That thing is background in its shot.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="PLACE", help="That box or mask is always background.")]
MinSize = Annotated[
    int, typer.Option(min=0, metavar="PIXELS", help="Drop objects whose box never has a side this long.")
]
MinSeconds = Annotated[float, typer.Option(parser=_seconds, metavar="S", help="Drop objects that last less long.")]
Lines = Annotated[
    list[str] | None, typer.Option(metavar="NAME=X1,Y1,X2,Y2", help="Count the objects whose feet cross this segment.")
]
Zones = Annotated[
    list[str] | None, typer.Option(metavar="NAME=X1,Y1,X2,Y2,X3,Y3...", help="Time the visits to this polygon.")
]
Gap = Annotated[float, typer.Option(parser=_seconds, metavar="S", help="Activity that is closer is one span.")]
Pad = Annotated[float, typer.Option(parser=_seconds, metavar="S", help="Clips begin and end this far outside a span.")]
Lag = Annotated[
    float | None,
    typer.Option(parser=_lag, metavar="S", help="Results are at most this late: 2 if live, and no limit for a file."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what torchsal wrote in the output folder.")]
OverwriteFile = Annotated[bool, typer.Option("--overwrite", help="Replace the output file if it exists.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _settings(context: typer.Context) -> Settings:
    """Collect the options that `run` and `batch` share."""
    from torchsal.cli.options.hints import parse_hints
    from torchsal.cli.options.reframing import parse_reframing
    from torchsal.cli.options.shapes import parse_shapes
    from torchsal.io.source import Part

    options = context.params
    Part(options["start"], options["end"]).check()
    hints = parse_hints(*(options[name] or () for name in ("keep", "drop", "ignore", "add")))
    lines, zones = parse_shapes(options["line"] or (), options["zone"] or ())
    save = parse_save(options["save"], bool(lines or zones))
    aspect, size = parse_reframing(options["aspect"], options["size"], save)
    plain = {name: options[name] for name in Settings._fields if name in options}
    return Settings(**plain)._replace(
        save=save,
        graphs=not options["no_graphs"],
        aspect=aspect,
        size=size,
        hints=hints,
        lines=lines,
        zones=zones,
        hint_files=find_hint_files(options),
        given=given_options(context),
    )


@app.command()
def demo(output: Folder = Path("torchsal-demo"), device: Device = None, overwrite: Overwrite = False) -> None:
    """Render a clip, find its two objects, and show the result."""
    from torchsal.cli.demo import STRIP, run_demo

    with progress_bars() as bars:
        score = run_demo(output, device, overwrite, bars)
    print(f"J = {score:.3f} against the rendered truth, with a moving camera and two objects that cross as one pauses.")
    print(printable(f"Pictures: {output / STRIP}"))
    print(f"Report:   {(output / 'report.html').resolve().as_uri()}")


@app.command()
def run(
    context: typer.Context,
    clip: Annotated[
        str,
        typer.Argument(
            metavar="INPUT",
            help="A video or a folder of frames. Live: -, a FIFO, a camera device, rtsp://... or http(s)://..., "
            "or env:NAME or @FILE for an address that a variable or a file holds.",
        ),
    ],
    output: Folder,
    method: MethodOption = Method.longterm,
    features: FeaturesOption = Features.color,
    refine: RefineOption = None,
    features_from: FeaturesFrom = None,
    refine_from: RefineFrom = None,
    weights: Weights = None,
    device: Device = None,
    chunk_size: ChunkSize = None,
    no_graphs: NoGraphs = False,
    save: Save = DEFAULT_SAVE,
    fps: Fps = 24.0,
    aspect: Aspect = None,
    size: Size = None,
    start: Start = None,
    end: End = None,
    partial: Partial = False,
    keep: Keep = None,
    add: Add = None,
    drop: Drop = None,
    ignore: Ignore = None,
    min_size: MinSize = 0,
    min_seconds: MinSeconds = 0.0,
    line: Lines = None,
    zone: Zones = None,
    gap: Gap = GAP,
    pad: Pad = PAD,
    lag: Lag = None,
    overwrite: Overwrite = False,
    append: Annotated[bool, typer.Option("--append", help="Go on in the folder of an earlier live run.")] = False,
) -> None:
    """Find what moves in one clip, or in a live source until it ends or you press Ctrl-C."""
    from torchsal.cli.run import run_clip
    from torchsal.io.live.addresses import is_live

    source, variable, file = resolve_input(context.obj.get(clip, clip))
    settings = _settings(context)._replace(address_variable=variable, address_file=file)
    if append and overwrite:
        raise ValueError("--append keeps the earlier results and --overwrite replaces them; pass only one")
    if append and not is_live(source):
        raise ValueError("--append continues a live run; give a file an output folder of its own")
    with progress_bars() as bars:
        if is_live(source):
            from torchsal.cli.live import run_live

            run_live(source, output, settings, bars, overwrite=overwrite, append=append)
        elif damage := run_clip(settings.open(Path(source)), output, settings, bars, overwrite=overwrite):
            say(f"warning: {damage}")
    say(f"Wrote {', '.join(settings.save)} to {output}")


@app.command()
def batch(
    context: typer.Context,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Videos, frame folders, or folders of them.", readable=False),
    ],
    output: Folder,
    method: MethodOption = Method.longterm,
    features: FeaturesOption = Features.color,
    refine: RefineOption = None,
    features_from: FeaturesFrom = None,
    refine_from: RefineFrom = None,
    weights: Weights = None,
    device: Device = None,
    chunk_size: ChunkSize = None,
    no_graphs: NoGraphs = False,
    save: Save = DEFAULT_SAVE,
    fps: Fps = 24.0,
    aspect: Aspect = None,
    size: Size = None,
    start: Start = None,
    end: End = None,
    partial: Partial = False,
    keep: Keep = None,
    add: Add = None,
    drop: Drop = None,
    ignore: Ignore = None,
    min_size: MinSize = 0,
    min_seconds: MinSeconds = 0.0,
    line: Lines = None,
    zone: Zones = None,
    gap: Gap = GAP,
    pad: Pad = PAD,
    lag: Lag = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Run finished clips again too.")] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Ray cluster: auto, HOST:PORT or ray://HOST:PORT.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="With --ray. By default one a GPU.")] = None,
) -> None:
    """Run many clips, into folders of DIR that mirror their own. Finished ones are skipped."""
    from torchsal.cli.batch import conclude, follow, plan, run_here
    from torchsal.cli.cluster import run_on_ray
    from torchsal.results.collection import find_clips
    from torchsal.results.tables.batch import BatchTable

    if workers and not ray:
        raise ValueError("--workers needs --ray")
    if context.obj:
        raise ValueError("one of the inputs is an address; only `torchsal run` reads live sources")
    settings = _settings(context)
    found, table = find_clips(inputs, output), BatchTable(output)
    jobs, refused = plan(found.clips, output, overwrite)
    with progress_bars() as bars:
        outcomes = run_on_ray(jobs, settings, ray, workers) if ray else run_here(jobs, settings, bars)
        ended = follow(chain(refused, outcomes), len(jobs) + len(refused), bars)
    if not conclude(ended, table, found.passed_over):
        raise typer.Exit(1)


@app.command("eval")
def evaluate(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="What run or batch wrote.")],
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH", help="A clip's masks or MOTChallenge file, a folder of such, or DAVIS.")
    ],
    as_json: Json = False,
    clips: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score only the clips that this file lists.")
    ] = None,
    save: Annotated[Page | None, typer.Option(help="Also write a page with PR curves and the worst clips.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The page. By default RESULTS/eval.html.")
    ] = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Score results against ground-truth masks or tracks."""
    from contextlib import nullcontext

    from torchsal.cli import evaluate
    from torchsal.results.folder import result_file

    page = output or (results / "eval.html" if save else None)
    labelled = evaluate.find_labelled(results, truth, clips)
    inputs = [*([clips] if clips else []), *(path for clip in labelled for path in clip.files())]
    with result_file(page, overwrite, inputs) if page else nullcontext() as staged, progress_bars() as bars:
        scored = evaluate.score_clips(labelled, bars)
        if staged:
            evaluate.write_report(staged, results.resolve().name, scored)
    print(evaluate.as_json(scored) if as_json else evaluate.as_table(scored))
    if page:
        say(f"Wrote {page}")


@app.command()
def fit(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Holds videos/NAME.* and masks/NAME/*.png, for any of the frames.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The weights to write.")],
    features: FeaturesOption = Features.color,
    features_from: FeaturesFrom = None,
    weights: Annotated[str | None, typer.Option(metavar="FILE", help="Start from these, not the shipped ones.")] = None,
    batches: Annotated[int, typer.Option(min=1, metavar="N", help="How many runs of frames to fit on.")] = 80,
    device: Device = None,
    chunk_size: ChunkSize = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Adapt the shipped weights to your own labelled frames, for --weights."""
    from torchsal.cli.fit import fit_weights
    from torchsal.results.folder import result_file

    settings = Settings(
        features=features.value, features_from=features_from, weights=weights, device=device, chunk_size=chunk_size
    )
    inputs = [*settings.files(), *(path for part in ("videos", "masks") for path in (data / part).rglob("*"))]
    with result_file(output, overwrite, inputs) as staged, progress_bars() as bars:
        table = fit_weights(settings.load_model(), data, staged, batches, bars)
    print(table)
    say(f"Wrote {output}")


@app.command()
def export(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="ONNX if it ends in .onnx, or TorchScript.")
    ],
    shape: Annotated[str | None, typer.Option(metavar="T,H,W", help="For ONNX: frames, height and width.")] = None,
    method: MethodOption = Method.longterm,
    features: FeaturesOption = Features.color,
    features_from: FeaturesFrom = None,
    weights: Weights = None,
    native: Annotated[bool, typer.Option("--native", help="Call torchsal's kernels: faster, but needs them.")] = False,
    overwrite: OverwriteFile = False,
) -> None:
    """Save a model to run without torchsal: as ONNX, or as TorchScript."""
    from torchsal.cli.export import write_model

    settings = Settings(method.value, features.value, features_from=features_from, weights=weights, device="cpu")
    write_model(settings, output, shape, native, overwrite)


@app.command()
def info(as_json: Json = False) -> None:
    """Show versions, devices, and which kernels are loaded and why."""
    from torchsal.cli.info import as_text, installation

    print(json.dumps(installation(), indent=1) if as_json else as_text(installation()))


def _flags() -> set[str]:
    """Return the options of all commands that take no value."""
    commands = typer.main.get_group(app).commands.values()
    return {name for one in commands for option in one.params if getattr(option, "is_flag", 0) for name in option.opts}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 after an error, 2 after wrong usage, and 128 plus a signal that stops it."""
    try:
        with ending_by(lambda number: sys.exit(128 + number)), plain_warnings():  # Clean up as after Ctrl-C.
            words, addresses = hide_addresses(sys.argv[1:] if arguments is None else arguments, _flags())
            app(words, prog_name="torchsal", obj=addresses)
    except Exception as error:
        if not is_expected(error):
            raise
        say(f"error: {describe(error)}")
        sys.exit(1)
