"""Runs many clips, and carries on past a bad one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from rich.progress import Progress

from torchsal.cli.engine import Worker
from torchsal.cli.run import run_clip
from torchsal.cli.terminal import describe, printable, say
from torchsal.io import open_source
from torchsal.io.images import folded, image_files
from torchsal.results.collection import clip_name
from torchsal.results.manifest import identify, read_manifest
from torchsal.results.output import is_finished


class Job(NamedTuple):
    """One clip, and the folder for its results."""

    input: Path
    folder: Path
    overwrite: bool


class Outcome(NamedTuple):
    """How a job ended. `error` is one line that names the input."""

    job: Job
    state: Literal["done", "skipped", "failed"]
    error: str = ""

    @classmethod
    def failure(cls, job: Job, cause: str) -> "Outcome":
        name = printable(job.input)
        return cls(job, "failed", cause if cause.startswith(name) else f"{name}: {cause}")


def run_job(job: Job, worker: Worker, bars: Progress) -> Outcome:
    """Run a job unless its results are there. What an earlier batch left incomplete is done again."""
    try:
        resumed = not job.overwrite and read_manifest(job.folder) is not None
        if resumed:
            files = image_files(job.input) if job.input.is_dir() else [job.input]
            if is_finished(job.folder, identify(job.input, files), worker.settings.recorded()):
                return Outcome(job, "skipped")
        run_clip(open_source(job.input, worker.settings.fps), job.folder, worker, job.overwrite or resumed, bars)
    except Exception as error:  # Whatever one clip does, the others still get their turn.
        return Outcome.failure(job, describe(error))
    return Outcome(job, "done")


def plan(clips: Iterable[Path], output: Path, overwrite: bool) -> tuple[list[Job], list[Outcome]]:
    """Return the jobs, and a failure for each clip whose results would collide with another clip or its results."""
    groups = defaultdict(list)
    for clip in clips:
        groups[folded(clip_name(clip))].append(Job(clip, output / clip_name(clip), overwrite))
    inputs = [job.input.resolve() for group in groups.values() for job in group]
    holders = {folder for path in inputs for folder in (path, *path.parents)}
    jobs, refused = [], []
    for group in groups.values():
        for job in group:
            if len(group) > 1:
                other = next(one.input for one in group if one is not job)
                cause = f"has the same stem as {other}, so both would write to {job.folder}; rename one"
                refused.append(Outcome.failure(job, printable(cause)))
            elif job.folder.resolve() in holders:
                refused.append(Outcome.failure(job, printable(f"its result folder {job.folder} holds an input")))
            else:
                jobs.append(job)
    return jobs, refused


def run_here(jobs: Iterable[Job], worker: Worker, bars: Progress) -> Iterator[Outcome]:
    """Run the jobs one after another in this process."""
    worker.load()  # Options that make no sense fail once, not for every clip.
    return (run_job(job, worker, bars) for job in jobs)


def follow(outcomes: Iterable[Outcome], total: int, bars: Progress) -> bool:
    """Report each outcome as it comes, then the failures and a summary. Return whether none failed."""
    task, counts, errors = bars.add_task("Clips", total=total), Counter[str](), []
    for outcome in outcomes:
        counts[outcome.state] += 1
        say(f"{outcome.state:8}{outcome.job.input}")
        if outcome.error:
            errors.append(outcome.error)
        bars.advance(task)
    for error in errors:
        say(f"error: {error}")
    say(f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed")
    return not errors
