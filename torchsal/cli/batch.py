"""Runs many clips, and carries on past a bad one."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from rich.progress import Progress
from torch import nn

from torchsal.cli.options.settings import Settings
from torchsal.cli.run import run_clip
from torchsal.cli.terminal import describe, printable, say
from torchsal.io.files.images import folded, image_files
from torchsal.results.collection import ListedClip
from torchsal.results.folder import is_finished
from torchsal.results.manifest import FORMAT, identify, listed_files, read_manifest
from torchsal.results.tables.batch import BatchTable
from torchsal.results.writers import OUTPUTS, output_names


class Job(NamedTuple):
    """One clip, its `name` in the table, the `folder` for its results, and the names `beside` them of other clips'."""

    input: Path
    name: str
    folder: Path
    overwrite: bool
    beside: frozenset[str]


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
            if is_finished(job.folder, identify(job.input, files), settings.recorded()):
                old = " and ".join(OUTPUTS[kind] for kind in earlier.outdated())
                warning = f"{job.input}: keeps its {old} in format {earlier.format}; --overwrite writes format {FORMAT}"
                return Outcome(job, "skipped", warning=warning if old else "")
        source, overwrite = settings.open(job.input), job.overwrite or earlier is not None
        damage = run_clip(
            source, job.folder, settings, bars, overwrite=overwrite, model=model, counting=True, beside=job.beside
        )
    except Exception as error:  # Whatever one clip does, the others still get their turn.
        return Outcome.failure(job, describe(error))
    return Outcome(job, "done", warning=damage)


def plan(clips: Iterable[ListedClip], output: Path, overwrite: bool) -> tuple[list[Job], list[Outcome]]:
    """Return the jobs, and a failure for each clip whose results would collide with another clip or its results."""
    groups, nested = defaultdict(list), defaultdict(set)
    for clip in clips:
        groups[folded(clip.name.as_posix())].append(clip)
        for inner in (clip.name, *clip.name.parents[:-1]):
            nested[inner.parent].add(inner.name)
    inputs = {_real(clip.path) for group in groups.values() for clip in group}
    holders = {folder for path in inputs for folder in (path, *path.parents)}
    jobs, refused = [], []
    for group in groups.values():
        for clip in group:
            job = Job(clip.path, clip.name.as_posix(), output / clip.name, overwrite, frozenset(nested[clip.name]))
            if len(group) > 1:
                other = next(one.path for one in group if one is not clip)
                cause = f"has the same stem as {other}, so both would write to {job.folder}; rename one"
                refused.append(Outcome.failure(job, printable(cause)))
            elif (folder := _real(job.folder)) in inputs or (folder in holders and holders & _replaceable(folder)):
                refused.append(Outcome.failure(job, printable(f"its result folder {job.folder} holds an input")))
            else:
                jobs.append(job)
    return jobs, refused


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises at a link to itself.


def _replaceable(folder: Path) -> set[Path]:
    """Return all that a run might write or remove in `folder`."""
    return {folder / name for name in output_names(list(OUTPUTS))} | listed_files(folder)


def run_here(jobs: Iterable[Job], settings: Settings, bars: Progress) -> Iterator[Outcome]:
    """Run the jobs one after another in this process."""
    model = settings.load_model()  # Options that make no sense fail once, not for every clip.
    return (run_job(job, settings, model, bars) for job in jobs)


def follow(outcomes: Iterable[Outcome], total: int, bars: Progress) -> list[Outcome]:
    """Report each outcome as it comes, and return them all."""
    task, ended = bars.add_task("Clips", total=total), []
    for outcome in outcomes:
        ended.append(outcome)
        say(f"{outcome.state:8}{outcome.job.input}")
        if outcome.warning:
            say(f"warning: {outcome.warning}")
        bars.advance(task)
    return ended


def conclude(outcomes: list[Outcome], table: BatchTable, passed_over: int) -> bool:
    """Write the table of clips, and report the failures and a summary. Return whether none failed."""
    for outcome in outcomes:
        if outcome.error:
            say(f"error: {outcome.error}")
    rows = [(one.job.name, one.state) for one in outcomes]
    say(f"Wrote {table.write(rows)}")
    counts = Counter(outcome.state for outcome in outcomes)
    others = f"; {passed_over} passed over as no footage" if passed_over else ""
    say(f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed{others}")
    return not counts["failed"]
