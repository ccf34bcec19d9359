"""The commands and their options. Each command imports what it needs, so that `--help` stays quick."""

import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option
from typer.core import TyperOption

from torchsal.cli.options import shared
from torchsal.cli.options.addresses import hide_addresses, resolve_input
from torchsal.cli.options.settings import Settings
from torchsal.cli.process import tune_process
from torchsal.cli.terminal import handle_signals, one_line_messages, print_message, printable, progress_bars

app = typer.Typer(
    help="Find what moves in a video, with no prompt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class EvalOutput(StrEnum):
    report = "report"


@app.command()
def demo(
    output: shared.Folder = Path("torchsal-demo"), device: shared.Device = None, overwrite: shared.Overwrite = False
) -> None:
    """Render a clip, find its two objects, and show the result."""
    from torchsal.cli.demo import STRIP, run_demo

    with progress_bars() as bars:
        score = run_demo(output, device, overwrite, bars)
    print(f"J = {score:.3f} against the rendered truth, with a moving camera and two objects that cross as one pauses.")
    print(printable(f"Pictures: {output / STRIP}"))
    print(f"Report:   {(output / 'report.html').resolve().as_uri()}")


@app.command()
@shared.add_run_options
def run(
    context: typer.Context,
    clip: Annotated[
        str,
        Argument(
            metavar="INPUT",
            help="A video or a folder of frames. Live: -, a FIFO, a camera device, rtsp://... or http(s)://..., "
            "or env:NAME or @FILE for an address that a variable or a file holds.",
        ),
    ],
    output: shared.Folder,
    *,
    overwrite: shared.Overwrite = False,
    append: Annotated[bool, Option("--append", help="Go on in the folder of an earlier live run.")] = False,
    **_run_options: object,
) -> None:
    """Find what moves in one clip, or in a live source until it ends or you press Ctrl-C."""
    from torchsal.cli.run import run_clip
    from torchsal.io.live.addresses import is_live

    source, variable, file = resolve_input(context.obj.get(clip, clip))
    settings = shared.parse_settings(context)._replace(address_variable=variable, address_file=file)
    if append and overwrite:
        raise ValueError("--append keeps the earlier results and --overwrite replaces them; pass only one")
    if append and not is_live(source):
        raise ValueError("--append continues a live run; give a file an output folder of its own")
    with progress_bars() as bars:
        if is_live(source):
            from torchsal.cli.live import run_live

            run_live(source, output, settings, bars, overwrite=overwrite, append=append)
        elif damage := run_clip(settings.open_source(Path(source)), output, settings, bars, overwrite=overwrite):
            print_message(f"warning: {damage}")
    print_message(f"Wrote {', '.join(settings.save)} to {output}")


@app.command()
@shared.add_run_options
def batch(
    context: typer.Context,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Videos, frame folders, or folders of them.", readable=False)
    ],
    output: shared.Folder,
    *,
    overwrite: Annotated[bool, Option("--overwrite", help="Run finished clips again too.")] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Ray cluster: auto, HOST:PORT or ray://HOST:PORT.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="With --ray. By default one a GPU.")] = None,
    **_run_options: object,
) -> None:
    """Run many clips, into folders of DIR that mirror their own. Finished ones are skipped."""
    from torchsal.cli.batch import collect_outcomes, plan_jobs, report_batch, run_job
    from torchsal.cli.cluster import run_on_ray
    from torchsal.results.collection import find_clips
    from torchsal.results.tables.batch import BatchTable

    if workers and not ray:
        raise ValueError("--workers needs --ray")
    if context.obj:
        raise ValueError("one of the inputs is an address; only `torchsal run` reads live sources")
    settings = shared.parse_settings(context)
    clips, other_files = find_clips(inputs, output)
    table = BatchTable(output)
    jobs, refused = plan_jobs(clips, output, overwrite)
    with progress_bars() as bars:
        if ray:
            pending = run_on_ray(jobs, settings, ray, workers)
        else:
            model = settings.load_model()  # Options that make no sense fail once, not for every clip.
            pending = (run_job(job, settings, model, bars) for job in jobs)
        outcomes = collect_outcomes(chain(refused, pending), len(clips), bars)
    if not report_batch(outcomes, table, other_files):
        raise typer.Exit(1)


@app.command("eval")
def evaluate(
    results: Annotated[Path, Argument(metavar="RESULTS", help="What run or batch wrote.")],
    truth: Annotated[
        Path, Argument(metavar="TRUTH", help="A clip's masks or MOTChallenge file, a folder of such, or DAVIS.")
    ],
    as_json: shared.Json = False,
    clips: Annotated[Path | None, Option(metavar="FILE", help="Score only the clips that this file lists.")] = None,
    save: Annotated[EvalOutput | None, Option(help="Also write a page with PR curves and the worst clips.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The page. By default RESULTS/eval.html.")
    ] = None,
    overwrite: shared.OverwriteFile = False,
) -> None:
    """Score results against ground-truth masks or tracks."""
    from torchsal.cli import evaluate
    from torchsal.results.folder import staged_file

    page = output or (results / "eval.html" if save else None)
    paired = evaluate.pair_clips(results, truth, clips)
    inputs = [*([clips] if clips else []), *(path for clip in paired for path in clip.files())]
    with staged_file(page, overwrite, inputs) if page else nullcontext() as staged, progress_bars() as bars:
        scored = evaluate.score_clips(paired, bars)
        if staged:
            evaluate.write_report(staged, results.resolve().name, scored)
    print(evaluate.format_json(scored) if as_json else evaluate.format_table(scored))
    if page:
        print_message(f"Wrote {page}")


@app.command()
def fit(
    data: Annotated[
        Path, Argument(metavar="DATA", help="Holds videos/NAME.* and masks/NAME/*.png, for any of the frames.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The weights to write.")],
    features: shared.FeaturesOption = shared.Features.color,
    features_from: shared.FeaturesFrom = None,
    weights: Annotated[str | None, Option(metavar="FILE", help="Start from these, not the shipped ones.")] = None,
    batches: Annotated[int, Option(min=1, metavar="N", help="How many runs of frames to fit on.")] = 80,
    device: shared.Device = None,
    chunk_size: shared.ChunkSize = None,
    overwrite: shared.OverwriteFile = False,
) -> None:
    """Adapt the shipped weights to your own labelled frames, for --weights."""
    from torchsal.cli.fit import fit_weights
    from torchsal.results.folder import staged_file

    settings = Settings(
        features=features.value, features_from=features_from, weights=weights, device=device, chunk_size=chunk_size
    )
    inputs = [*settings.input_files(), *(path for part in ("videos", "masks") for path in (data / part).rglob("*"))]
    with staged_file(output, overwrite, inputs) as staged, progress_bars() as bars:
        table = fit_weights(settings.load_model(), data, staged, batches, bars)
    print(table)
    print_message(f"Wrote {output}")


@app.command()
def export(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="ONNX if it ends in .onnx, or TorchScript.")],
    shape: Annotated[str | None, Option(metavar="T,H,W", help="For ONNX: frames, height and width.")] = None,
    method: shared.MethodOption = shared.Method.longterm,
    features: shared.FeaturesOption = shared.Features.color,
    features_from: shared.FeaturesFrom = None,
    weights: shared.Weights = None,
    native: Annotated[bool, Option("--native", help="Call torchsal's kernels: faster, but needs them.")] = False,
    overwrite: shared.OverwriteFile = False,
) -> None:
    """Save a model to run without torchsal: as ONNX, or as TorchScript."""
    from torchsal.export import export_model, export_onnx
    from torchsal.results.folder import staged_file

    is_onnx = output.suffix.lower() == ".onnx"
    if shape is not None and not is_onnx:
        raise typer.BadParameter("it is for a file that ends in .onnx; TorchScript takes any", param_hint="--shape")
    if is_onnx and (native or method != "longterm" or features != "color"):
        raise typer.BadParameter("ONNX is for the default model: leave out --method, --features and --native")
    sizes = _parse_clip_shape(shape) if is_onnx else None
    settings = Settings(method.value, features.value, features_from=features_from, weights=weights, device="cpu")
    with staged_file(output, overwrite, settings.input_files()) as staged:
        model = settings.load_model()
        if sizes is None:
            export_model(model, staged, native)
        else:
            print_message("Tracing the model. This takes a few minutes.")
            export_onnx(model, staged, sizes)
    print_message(f"Wrote {output}")


def _parse_clip_shape(text: str | None) -> list[int]:
    """Read `T,H,W`."""
    if text is None:
        raise typer.BadParameter("an ONNX file takes clips of one shape; give it as T,H,W", param_hint="--shape")
    parts = [part.strip() for part in text.split(",")]
    sizes = [int(part) for part in parts if part.isdecimal()]
    if len(parts) != 3 or len(sizes) != 3 or sizes[0] < 1 or min(sizes[1:]) < 8:
        wanted = "T,H,W, such as 16,480,854: at least one frame of at least 8 x 8 pixels"
        raise typer.BadParameter(f"expected {wanted}, got {text!r}", param_hint="--shape")
    return sizes


@app.command()
def info(as_json: shared.Json = False) -> None:
    """Show versions, devices, and which kernels are loaded and why."""
    from torchsal.cli.info import format_info, installation_info

    facts = installation_info()
    print(json.dumps(facts, indent=1) if as_json else format_info(facts))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 after an error, 2 after wrong usage, and 128 plus a signal that stops it."""
    if arguments is None:  # The process is the command's own.
        tune_process()
    options = [option for command in typer.main.get_group(app).commands.values() for option in command.params]
    flags = {name for option in options if isinstance(option, TyperOption) and option.is_flag for name in option.opts}
    # A signal raises `SystemExit`, so that partial results are removed as after Ctrl-C.
    with one_line_messages(), handle_signals(lambda number: sys.exit(128 + number)):
        words, addresses = hide_addresses(sys.argv[1:] if arguments is None else arguments, flags)
        app(words, prog_name="torchsal", obj=addresses)
