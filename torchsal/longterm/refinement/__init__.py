"""Whole objects with sharp outlines, from SAM 2."""

from itertools import pairwise

import torch
from torch import Tensor

from ...objects.finder import ObjectFinder
from ...ops import resize
from ...ops.grids import labels_at
from ...runtime.chunks import Chunked
from ...vision.batched import grow, ramp
from ...vision.estimates import estimate_from_result, working_copies
from ...vision.frames import working_size
from ...vision.output import result_of
from ...vision.sam2 import SAM2
from .canvas import Canvas
from .crops import unit_boxes
from .occluders import Areas, looming, swept_past
from .outlining import Answer, Outlining, RecallRules, Subject, in_batches
from .prompting import Prompting
from .propagator import SAM2Propagator


def with_sure_parts(
    refined: Tensor, maps: Tensor, confidence: Tensor, sure: float = 2.0, good: tuple[float, float] = (0.4, 0.6)
) -> Tensor:
    """Let `(B, T, H, W)` refined maps add to a good mask and move its edge, but take no sure part away.

    Args:
        refined: of any size.
        maps: the fusion's, from which they were made.
        confidence: its `(B, T)` confidence in those.
        sure: the log-odds from which a pixel stays.
        good: the confidence from which that begins to hold, and holds in full.
    """
    kept = (maps.logit(1e-6) - sure).sigmoid() * ramp(confidence, *good)[..., None, None]
    return torch.maximum(refined, resize(kept.detach(), refined.shape[2], refined.shape[3]))


class Refinement(Chunked):
    """Divide our maps among their objects, and put SAM 2's outline of each in its place.

    That is the whole thing of which a part was marked, without the smoke or the shadow that was marked with it.

    Args:
        sam: in place of `SAM2()`.
        memories: how many anchors each frame recalls.
        fading: what an anchor's merit, up to 1, loses for each frame of distance.
        remembered: the share of our map that an anchor's answer must cover to be remembered.
        kept: the share at which a recalled answer takes over from it.
    """

    MOST_FRAMES = 16  # SAM keeps far more for a frame than our stages do.
    SHORT_SIDE = 480  # Of the maps that it returns, unless the input's is less. Thin parts need more than ours have.
    SPACING = 8  # The least frames between two anchors that are prompted.
    LEAST_AREA = 2e-4  # The share of the frame below which an object has too few pixels for SAM, and stays as it is.
    HALO = 8  # Pixels around an object in which our map gives way to SAM's.
    LONGEST_GAP = 16  # SAM also looks where our map loses an object for up to this many frames,
    SURE = 0.8  # and fills those in which it rates its answer above this.
    TAKEOVER = 0.05  # The answer fades in from this far below `kept` or `SURE` to this far above.

    def __init__(
        self,
        sam: SAM2 | None = None,
        memories: int = 3,
        fading: float = 0.002,
        remembered: float = 0.4,
        kept: float = 0.2,
    ) -> None:
        super().__init__()
        self.sam, self.prompting = sam or SAM2(), Prompting()
        self.rules, self.kept = RecallRules(memories, fading, remembered), kept

    def propagator(self, size: tuple[int, int]) -> SAM2Propagator:
        """Return the tracker that follows hints on frames of this height and width."""
        return SAM2Propagator(self.sam, size)

    def objects(self, maps: Tensor, video: Tensor) -> tuple[Tensor, Tensor]:
        """Return `(T, h, w)` ids: on and around the objects of `maps`, and the same as far as their halo reaches."""
        finder = ObjectFinder(self, [], maps.shape[1:], maps.device)
        frames = working_copies(video, maps.shape[1:], finder.short_side, finder.copying)
        estimate = estimate_from_result(result_of(maps, maps.new_ones(len(maps))))._replace(frames=frames)
        batches = finder.step(finder.start(), estimate, last=True)[1]
        firm = wider = labels_at(torch.cat([batch.found.ids for batch in batches if batch.found]), *maps.shape[1:])
        for _ in range(self.HALO):
            wider = torch.where(wider > 0, wider, grow(wider))
        return firm, wider

    def anchors_of(self, areas: Areas, trusted: list[int]) -> list[int]:
        """Return the frames to prompt an object on, given its `areas` in those that show it."""
        chosen: list[int] = []
        for frame in sorted(set(trusted) & areas.keys()):
            if not chosen or frame - chosen[-1] >= self.SPACING:
                chosen.append(frame)
        return chosen or [max(areas, key=areas.__getitem__)]

    def areas(self, maps: Tensor) -> Areas:
        areas = (maps > 0.5).float().mean([1, 2]).tolist()
        return {frame: area for frame, area in enumerate(areas) if area > self.LEAST_AREA}

    def with_gaps(self, lit: list[int], dropped: list[bool]) -> dict[int, int]:
        """Return the frames to outline, each with the nearest of those that are `lit`."""
        frames = {frame: frame for frame in lit}
        for before, after in pairwise(lit):
            gap = range(before + 1, after) if after - before <= self.LONGEST_GAP + 1 else ()
            frames |= {at: before if at - before <= after - at else after for at in gap if not dropped[at]}
        return frames

    def subject(self, canvas: Canvas, number: int, seen: dict[int, Areas], trusted: list[int]) -> Subject | None:
        """Plan the work on an object, unless it is dropped from all frames. `seen` has the areas of all objects."""
        own, followed = canvas.own(number), max(seen.values(), key=len)
        dropped = canvas.drop(number, swept_past(own, seen[number], followed, canvas.maps, canvas.video))
        lit = {frame: area for frame, area in seen[number].items() if not dropped[frame]}
        if not lit:
            return None
        boxes, frames = unit_boxes(own).flatten(1).tolist(), self.with_gaps(list(lit), dropped)
        return Subject(number, boxes, self.anchors_of(lit, trusted), frames, looming(own, lit))

    def margin(self, answer: Answer) -> float:
        """Return by how much an answer is good enough to take over from our map."""
        subject, frame = answer.place.subject, answer.place.frame
        margin = answer.covers - self.kept if subject.frames[frame] == frame else answer.quality - self.SURE
        return margin + (frame in subject.looming)

    def paste(self, canvas: Canvas, subject: Subject, answers: list[Answer], batch: int) -> None:
        """Put in the `answers` for an object, except where it has turned out to be a part of a larger one."""
        # What is no thing to SAM, and hangs on one that is, is that one's smoke or shadow.
        dropped = canvas.drop(subject.number, [] if answers else canvas.attached(subject.number))
        frames = {frame for frame, lit in subject.frames.items() if not dropped[frame] and not dropped[lit]}
        for some in in_batches([answer for answer in answers if answer.place.frame in frames], batch):
            margins = canvas.maps.new_tensor([self.margin(answer) for answer in some])
            canvas.paste(subject.number, some, ramp(margins, -self.TAKEOVER, self.TAKEOVER))

    def refine(self, maps: Tensor, video: Tensor, anchors: Tensor) -> Tensor:
        """Refine `(T, h, w)` maps of `video`, given the numbers of its trusted frames."""
        size = max(working_size(video.shape[2], video.shape[3], self.SHORT_SIDE), tuple(maps.shape[1:]))
        firm, around = self.objects(maps, video)
        canvas, batch = Canvas(maps, video, firm, around, size), self.frames_at_once(maps, 1, 0)
        outlining, trusted = Outlining(self.sam, self.prompting, self.rules, maps, firm, video, batch), anchors.tolist()
        numbers, counts = firm[maps > 0.5].unique(return_counts=True)
        largest_first = list(filter(None, numbers[counts.argsort(descending=True, stable=True)].tolist()))
        seen = {number: self.areas(canvas.own(number)) for number in largest_first}
        # The largest goes ahead, since the others are often its parts, which SAM then need not see.
        for group in (largest_first[:1], largest_first[1:]):
            subjects = [subject for number in group if (subject := self.subject(canvas, number, seen, trusted))]
            for subject, answers in outlining(subjects).items():
                self.paste(canvas, subject, answers, batch)
        return canvas.finished()

    @torch.no_grad()
    def forward(self, maps: Tensor, clips: Tensor, anchors: Tensor) -> Tensor:
        """Refine `(B, T, h, w)` maps, given the `(B, R)` trusted frames, to a finer size. No gradient passes."""
        return torch.stack([self.refine(*clip) for clip in zip(maps, clips, anchors, strict=True)])
