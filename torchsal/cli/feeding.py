"""What a model is shown of a damaged clip, so that a glitch becomes neither an object nor a cut."""

from collections.abc import Iterator

from torch import Tensor

from torchsal.io import Source, Stamp


def steadied(source: Source, frames: Iterator[tuple[Stamp, Tensor]], seams: set[int]) -> Iterator[tuple[Stamp, Tensor]]:
    """Yield `frames`, with the last one again in place of one in which damage comes or goes.

    The numbers of the frames at which lasting damage starts or ends, or that follow a loss, go into `seams`. Between
    two seams a smear is a part of the scenery.
    """
    last, was_patched = None, False
    for number, (stamp, image) in enumerate(frames):
        glitch = source.glitches.get(stamp.name)
        if glitch != "unsteady" or last is None:
            if glitch == "resumed" or (glitch == "patched") != was_patched:
                seams.add(number)
            last, was_patched = image, glitch == "patched"
        yield stamp, last


def clean(source: Source, frames: Iterator[tuple[Stamp, Tensor]]) -> Iterator[Tensor]:
    """Yield the images of `frames`, with the last clean one in place of any other."""
    last = None
    for stamp, image in frames:
        last = image if last is None or stamp.name not in source.glitches else last
        yield last
