"""SAM 2's outline of one object in every frame: prompted on the anchors, and recalled from them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..vision.close_ups import Window, around, close_up, extents, placed, unit_boxes
from ..vision.prompting import Prompting, Verdict, agreement, blended
from ..vision.sam2 import SAM2, Embedding


class View(NamedTuple):
    """The `windows` of some `frames`: SAM's `image` of them, and our `maps` at the size of its answers."""

    frames: list[int]
    windows: list[Window]
    image: Embedding
    maps: Tensor


class Outline(NamedTuple):
    """The `verdict` on a `view` of one frame, and its `box` there, if it is not empty."""

    view: View
    verdict: Verdict
    box: Window | None


class Memory(NamedTuple):
    """What SAM remembers of an anchor, the `merit` of that in [0, 1], and the `box` of the thing there."""

    contents: Tensor
    merit: float
    box: Window


class Subject(NamedTuple):
    """One object's `(T, h, w)` `maps` in a `video`.

    In the `looming` frames they may show something else, close to the camera, and count only as far as SAM recalls it.
    """

    maps: Tensor
    video: Tensor
    looming: set[int]


class Recalling(NamedTuple):
    """See `Refinement`."""

    memories: int
    fading: float
    remembered: float


def _joined(views: list[View]) -> View:
    frames, windows, images, maps = zip(*views, strict=True)
    image = Embedding(*map(torch.cat, zip(*images, strict=True)))
    return View([one[0] for one in frames], [one[0] for one in windows], image, torch.cat(maps))


class Outlining:
    """The work on one `subject`. SAM takes `batch` frames at once."""

    WIDENINGS = 2  # How often a window that cuts off its answer is made larger.
    OPINION = 3.0  # The power of SAM's own rating of a recalled answer, against how much of our map that covers.
    SOFTNESS = 0.07
    NOTHING = -20.0  # The logit of an answer that is no thing.
    PROBES = 3  # This many anchors vote on whether the object is a larger whole than our map marks,
    ROOMY = 0.5  # in windows with this share of our map's box as room on each side.
    COMPLETIONS = 2  # It is then asked for this many times more,
    HINTED = 1.5  # from all whose log-odds lay within this of the last answer,
    SOLID = 7  # over this many of its cells across. Specks hint at nothing.

    def __init__(self, sam: SAM2, prompting: Prompting, rules: Recalling, subject: Subject, batch: int) -> None:
        self.sam, self.prompting, self.rules, self.batch = sam, prompting, rules, batch
        self.maps, self.video, self.looming = subject
        self.size = self.maps.shape[1:]
        self.boxes: list[Window] = unit_boxes(self.maps).flatten(1).tolist()
        self.memories: dict[int, Memory] = {}
        self.marks: dict[int, Tensor] = {}  # In place of our maps, while a whole is completed.

    def batches(self, items: list) -> list[list]:
        return [items[start : start + self.batch] for start in range(0, len(items), self.batch)]

    def look(self, places: list[tuple[int, Window]]) -> View:
        images = torch.cat([close_up(self.video[frame], window, self.sam.size) for frame, window in places])
        marks = [(self.marks.get(frame, self.maps[frame]), window) for frame, window in places]
        maps = torch.cat([close_up(marked[None], window, self.sam.size // 4)[0] for marked, window in marks])
        return View([frame for frame, _ in places], [window for _, window in places], self.sam.embed(images), maps)

    def judged(self, view: View, verdict: Verdict) -> Iterator[tuple[Outline, Window | None]]:
        """Yield each frame's outline, with a wider window if it needs one."""
        for row, (box, wider) in enumerate(extents(verdict.logits, view.windows, self.size)):
            image = Embedding(*(field[row, None] for field in view.image))
            one = Verdict(*(field[row, None] for field in verdict))
            yield Outline(View([view.frames[row]], [view.windows[row]], image, view.maps[row, None]), one, box), wider

    def asked(self, places: list[tuple[int, Window]], ask: Callable[[View], Verdict]) -> Iterator[Outline]:
        """Yield the outline in each of the `places`, in any order, from a window that holds all of it."""
        for attempt in range(self.WIDENINGS + 1):
            again = []
            for view in map(self.look, self.batches(places)):
                for outline, wider in self.judged(view, ask(view)):
                    if wider is None or attempt == self.WIDENINGS:
                        yield outline
                    else:
                        again.append((outline.view.frames[0], wider))
            places = again

    def asked_again(self, outlines: list[Outline], ask: Callable[[View], Verdict]) -> list[Outline]:
        views = [_joined([outline.view for outline in some]) for some in self.batches(outlines)]
        return [outline for view in views for outline, _ in self.judged(view, ask(view))]

    def recall(self, view: View, own: bool = True) -> Verdict:
        """Ask by the best memories; unless `own`, by those of other frames only."""
        count, chosen = min(self.rules.memories, len(self.memories) - (not own)), []
        for frame in view.frames:
            merits = {
                at: one.merit - self.rules.fading * abs(at - frame)
                for at, one in self.memories.items()
                if own or at != frame
            }
            best = sorted(merits, key=merits.__getitem__, reverse=True)[:count]
            chosen.append(torch.cat([self.memories[at].contents for at in best]))
        answers = self.sam.recall(view.image, torch.stack(chosen))
        doubted = answers.presence.new_tensor([[frame in self.looming] for frame in view.frames])
        absent = (answers.presence * doubted < 0)[..., None, None]
        answers = answers._replace(logits=answers.logits.masked_fill(absent, self.NOTHING))
        covers = agreement(answers.logits, view.maps).covers
        return blended(answers, (covers + 1e-2) * answers.quality**self.OPINION, view.maps, self.SOFTNESS)

    def memorised(self, outlines: list[Outline]) -> dict[int, Memory]:
        found = {}
        for view, verdict, box in outlines:
            covers, quality = torch.cat([verdict.covers, verdict.quality]).tolist()
            if box is not None and covers >= self.rules.remembered:
                found[view.frames[0]] = Memory(self.sam.remember(view.image, verdict.logits), covers * quality, box)
        return found

    def prompt(self, view: View, wholes: bool = False) -> Verdict:
        return self.prompting(self.sam, view.image, view.maps, wholes)

    def completed(self, wholes: list[Outline]) -> list[Outline]:
        """Ask again from all that these answers hint at. Asked from a part, SAM is unsure of the whole's far end."""
        for _ in range(self.COMPLETIONS):
            for view, verdict, _ in wholes:
                logits = verdict.logits[0]
                is_vague = (logits > -self.HINTED).float().mean() > self.prompting.GROUND  # It hints at the ground.
                least_nearby = -F.max_pool2d(-logits[None], self.SOLID, 1, self.SOLID // 2)[0]
                logits = torch.maximum(logits, least_nearby + self.HINTED * ~is_vague)
                hinted = placed(logits, view.windows[0], self.size)
                self.marks[view.frames[0]] = (hinted > 0.5).to(self.maps)
            boxes = {frame: unit_boxes(marks[None]).flatten().tolist() for frame, marks in self.marks.items()}
            wholes = list(self.asked([(frame, around(box, self.size)) for frame, box in boxes.items()], self.prompt))
        self.marks.clear()
        return wholes

    def wholes(self, anchors: list[int]) -> list[Outline]:
        """Return the outlines of a larger whole on the `anchors`, or none unless most that are probed show one."""

        def shown(frames: list[int]) -> list[Outline]:
            places = [(frame, around(self.boxes[frame], self.size, self.ROOMY)) for frame in frames]
            return [one for one in self.asked(places, partial(self.prompt, wholes=True)) if one.verdict.whole]

        probes = {anchors[(2 * probe + 1) * len(anchors) // (2 * self.PROBES)] for probe in range(self.PROBES)}
        found = shown(sorted(probes))
        if 2 * len(found) <= len(probes):
            return []
        return self.completed(found + shown([frame for frame in anchors if frame not in probes]))

    def learn(self, anchors: list[int]) -> list[Outline]:
        """Remember the object on its `anchors`. Returns the outlines whose views can serve again."""
        wholes = self.wholes(anchors)
        places = [(frame, around(self.boxes[frame], self.size)) for frame in anchors]
        outlines = wholes or list(self.asked(places, self.prompt))
        self.memories = self.memorised([one for one in outlines if one.view.frames[0] not in self.looming])
        looming = [one for one in outlines if one.view.frames[0] in self.looming]
        if self.memories:
            self.memories |= self.memorised(self.asked_again(looming, self.recall))
        if len(self.memories) > 1:  # The others outvote a stray answer.
            known = [one for one in outlines if one.view.frames[0] not in self.looming]
            self.memories |= self.memorised(self.asked_again(known, partial(self.recall, own=False)))
        return [] if wholes else outlines

    def window(self, frame: int, lit: int) -> Window:
        """Return a frame's window, from our map in the frame `lit` and what the nearest memory added to its own."""
        nearest = min(self.memories, key=lambda at: abs(at - frame))
        added = [theirs - ours for theirs, ours in zip(self.memories[nearest].box, self.boxes[nearest], strict=True)]
        left, top, right, bottom = self.boxes[lit]
        return around(
            [left + min(added[0], 0), top + min(added[1], 0), right + max(added[2], 0), bottom + max(added[3], 0)],
            self.size,
        )

    def __call__(self, anchors: list[int], frames: dict[int, int]) -> Iterator[Outline]:
        """Yield an outline for each of `frames`, or none if no anchor agrees.

        `frames` gives the nearest frame in which our map shows the object, for each. `anchors` are among them.
        """
        learned = self.learn(anchors)
        if not self.memories:
            return
        viewed = {outline.view.frames[0] for outline in learned}
        places = [(frame, self.window(frame, lit)) for frame, lit in frames.items() if frame not in viewed]
        for some in self.batches(learned):
            view = _joined([outline.view for outline in some])
            for outline, wider in self.judged(view, self.recall(view)):
                if wider is None:
                    yield outline
                else:
                    places.append((outline.view.frames[0], wider))
        yield from self.asked(places, self.recall)
