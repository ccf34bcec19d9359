"""Runs many clips, and carries on past a bad one."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from rich.progress import Progress
from torch import nn

from torchsal.cli.options.settings import Settings
from torchsal.cli.run import run_clip
from torchsal.cli.terminal import describe_error, print_message, printable
from torchsal.io.files.images import fold_name, image_files
from torchsal.results.collection import ListedClip
from torchsal.results.folder import is_finished
from torchsal.results.manifest import FORMAT, fingerprint, listed_files, read_manifest
from torchsal.results.tables.batch import BatchTable
from torchsal.results.writers import OUTPUTS, output_names


class Job(NamedTuple):
    """One clip of a batch: a video or a folder of frames, whose results go to `folder`.

    Attributes:
        name: the clip's name in `clips.csv`.
        overwrite: whether to run it even if it is finished.
        subfolders: the folders within `folder` that hold other clips' results.
    """

    input: Path
    name: str
    folder: Path
    overwrite: bool
    subfolders: frozenset[str]


class Outcome(NamedTuple):
    """How a job ended. `error` and `warning` are each one line that names the input."""

    job: Job
    state: Literal["done", "skipped", "failed"]
    error: str = ""
    warning: str = ""

    @classmethod
    def failure(cls, job: Job, cause: str) -> "Outcome":
        name = printable(job.input)
        return cls(job, "failed", cause if cause.startswith(name) else f"{name}: {cause}")


def run_job(job: Job, settings: Settings, model: nn.Module, bars: Progress) -> Outcome:
    """Run a job unless its results are there. What an earlier batch left incomplete is done again."""
    try:
        earlier = None if job.overwrite else read_manifest(job.folder)
        if earlier:
            files = image_files(job.input) if job.input.is_dir() else [job.input]
            if is_finished(job.folder, fingerprint(job.input, files), settings.to_manifest()):
                old = " and ".join(OUTPUTS[kind] for kind in earlier.outdated_outputs())
                warning = f"{job.input}: keeps its {old} in format {earlier.format}; --overwrite writes format {FORMAT}"
                return Outcome(job, "skipped", warning=warning if old else "")
        source, overwrite = settings.open_source(job.input), job.overwrite or earlier is not None
        damage = run_clip(
            source, job.folder, settings, bars, overwrite, model, always_ids=True, subfolders=job.subfolders
        )
    except Exception as error:  # Whatever one clip does, the others still get their turn.
        return Outcome.failure(job, describe_error(error))
    return Outcome(job, "done", warning=damage)


def plan_jobs(clips: Iterable[ListedClip], output: Path, overwrite: bool) -> tuple[list[Job], list[Outcome]]:
    """Return the jobs, and a failure for each clip whose results would collide with another clip or its results."""
    by_name, subfolders = defaultdict(list), defaultdict(set)
    for clip in clips:
        by_name[fold_name(clip.name.as_posix())].append(clip)
        for inner in (clip.name, *clip.name.parents[:-1]):
            subfolders[inner.parent].add(inner.name)
    inputs = {_real_path(clip.path) for group in by_name.values() for clip in group}
    ancestors = {folder for path in inputs for folder in (path, *path.parents)}
    jobs, refused = [], []
    for group in by_name.values():
        for clip in group:
            job = Job(clip.path, clip.name.as_posix(), output / clip.name, overwrite, frozenset(subfolders[clip.name]))
            folder = _real_path(job.folder)
            if len(group) > 1:
                other = next(rival.path for rival in group if rival is not clip)
                cause = f"has the same stem as {other}, so both would write to {job.folder}; rename one"
                refused.append(Outcome.failure(job, printable(cause)))
            elif folder in inputs or (folder in ancestors and ancestors & _replaceable_files(folder)):
                refused.append(Outcome.failure(job, printable(f"its result folder {job.folder} holds an input")))
            else:
                jobs.append(job)
    return jobs, refused


def _real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises at a link to itself.


def _replaceable_files(folder: Path) -> set[Path]:
    """Return all that a run might write or remove in `folder`."""
    return {folder / name for name in output_names(list(OUTPUTS))} | listed_files(folder)


def collect_outcomes(outcomes: Iterable[Outcome], total: int, bars: Progress) -> list[Outcome]:
    """Report each outcome as it comes, and return them all."""
    task, collected = bars.add_task("Clips", total=total), []
    for outcome in outcomes:
        collected.append(outcome)
        print_message(f"{outcome.state:8}{outcome.job.input}")
        if outcome.warning:
            print_message(f"warning: {outcome.warning}")
        bars.advance(task)
    return collected


def report_batch(outcomes: list[Outcome], table: BatchTable, other_files: int) -> bool:
    """Write the table of clips, and report the failures and a summary. Return whether none failed.

    `other_files` is the number of files among the inputs that are no footage.
    """
    for outcome in outcomes:
        if outcome.error:
            print_message(f"error: {outcome.error}")
    print_message(f"Wrote {table.write((outcome.job.name, outcome.state) for outcome in outcomes)}")
    counts = Counter(outcome.state for outcome in outcomes)
    others = f"; {other_files} passed over as no footage" if other_files else ""
    print_message(f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed{others}")
    return not counts["failed"]
