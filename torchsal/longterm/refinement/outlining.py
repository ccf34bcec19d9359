"""SAM 2's outline of each object in every frame: prompted on the anchors, and recalled from them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...vision.sam2 import SAM2, Embedding
from .crops import Window, around, close_up, extents, placed, unit_boxes
from .prompting import Prompting, Verdict, agreement, blended


class AnchorMemory(NamedTuple):
    """What SAM remembers of an anchor, the `merit` of that in [0, 1], and the `box` of the thing there."""

    contents: Tensor
    merit: float
    box: Window


@dataclass(eq=False)
class Subject:
    """An object to outline.

    Attributes:
        number: its id.
        boxes: those of our map of it, for all frames.
        anchors: the frames to prompt it on.
        frames: those to outline, each with the nearest in which our map shows the object. The anchors are among them.
        looming: those in which our map may show something else, close to the camera. It counts only as far as SAM
            recalls the object there.
        memories: by anchor.
    """

    number: int
    boxes: list[Window]
    anchors: list[int]
    frames: dict[int, int]
    looming: set[int]
    memories: dict[int, AnchorMemory] = field(default_factory=dict)


class Place(NamedTuple):
    """Where SAM looks for a `subject`. `marks` stand in for our map, while a whole is completed."""

    subject: Subject
    frame: int
    window: Window
    marks: Tensor | None = None


class CloseUps(NamedTuple):
    """Some `places`: SAM's `image` of them, and our `maps` at the size of its answers."""

    places: list[Place]
    image: Embedding
    maps: Tensor


class Answer(NamedTuple):
    """The `Verdict` on one `place`, with its numbers on the host, and the `box` of it, if it is not empty."""

    place: Place
    logits: Tensor
    quality: float
    covers: float
    whole: bool
    box: Window | None


class Outline(NamedTuple):
    """An `answer`, the `view` of its place alone, and a `wider` window if that cuts it off."""

    answer: Answer
    view: CloseUps
    wider: Window | None

    @property
    def place(self) -> Place:
        return self.answer.place


class RecallRules(NamedTuple):
    """See `Refinement`."""

    memories: int
    fading: float
    remembered: float


def in_batches(items: list, size: int) -> list[list]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _joined(outlines: list[Outline]) -> CloseUps:
    places, images, maps = zip(*(outline.view for outline in outlines), strict=True)
    return CloseUps(list(chain(*places)), Embedding(*map(torch.cat, zip(*images, strict=True))), torch.cat(maps))


class Outlining:
    """The work on the `(T, h, w)` `maps` of a `video`, whose objects have `ids`.

    SAM takes `batch` places at once, of any objects and frames.
    """

    WIDENINGS = 2  # How often a window that cuts off its answer is made larger.
    OPINION = 3.0  # The power of SAM's own rating of a recalled answer, against how much of our map that covers.
    SOFTNESS = 0.07
    NOTHING = -20.0  # The logit of an answer that is no thing.
    PROBES = 3  # This many anchors vote on whether the object is a larger whole than our map marks,
    ROOMY = 0.5  # in windows with this share of our map's box as room on each side.
    COMPLETIONS = 2  # It is then asked for this many times more,
    HINTED = 1.5  # from all whose log-odds lay within this of the last answer,
    SOLID = 7  # over this many of its cells across. Specks hint at nothing.

    def __init__(
        self, sam: SAM2, prompting: Prompting, rules: RecallRules, maps: Tensor, ids: Tensor, video: Tensor, batch: int
    ) -> None:
        self.sam, self.prompting, self.rules, self.batch = sam, prompting, rules, batch
        self.maps, self.ids, self.video, self.size = maps, ids, video, maps.shape[1:]

    def batches(self, items: list[Place] | list[Outline]) -> list[list]:
        """Only objects that recall as many memories, with or without a frame's own, can share a batch."""
        groups = defaultdict(list)
        for item in items:
            subject = item.subject if isinstance(item, Place) else item.place.subject
            groups[min(len(subject.memories), self.rules.memories + 1)].append(item)
        return [some for group in groups.values() for some in in_batches(group, self.batch)]

    def look(self, places: list[Place]) -> CloseUps:
        frames, numbers = self.ids.new_tensor([[one.frame, one.subject.number] for one in places], dtype=torch.long).T
        own = self.maps[frames] * (self.ids[frames] == numbers[:, None, None])
        images, maps = [], []
        for (_, frame, window, marks), ours in zip(places, own, strict=True):
            images.append(close_up(self.video[frame], window, self.sam.size))
            maps.append(close_up((ours if marks is None else marks)[None], window, self.sam.size // 4)[0])
        return CloseUps(places, self.sam.embed(torch.cat(images)), torch.cat(maps))

    def judged(self, view: CloseUps, verdict: Verdict) -> Iterator[Outline]:
        reaches = extents(verdict.logits, [place.window for place in view.places], self.size)
        numbers = torch.stack([verdict.quality, verdict.covers, verdict.whole], 1).tolist()
        for row, (place, (box, wider)) in enumerate(zip(view.places, reaches, strict=True)):
            quality, covers, whole = numbers[row]
            alone = CloseUps(
                [place], Embedding(*(part[row : row + 1] for part in view.image)), view.maps[row : row + 1]
            )
            yield Outline(Answer(place, verdict.logits[row], quality, covers, bool(whole), box), alone, wider)

    def asked(self, places: list[Place], ask: Callable[[CloseUps], Verdict]) -> Iterator[Outline]:
        """Yield the outline in each of the `places`, in any order, from a window that holds all of it."""
        for attempt in range(self.WIDENINGS + 1):
            again = []
            for view in map(self.look, self.batches(places)):
                for outline in self.judged(view, ask(view)):
                    if outline.wider is None or attempt == self.WIDENINGS:
                        yield outline
                    else:
                        again.append(outline.place._replace(window=outline.wider))
            places = again

    def asked_again(self, outlines: list[Outline], ask: Callable[[CloseUps], Verdict]) -> list[Outline]:
        return [outline for view in map(_joined, self.batches(outlines)) for outline in self.judged(view, ask(view))]

    def best_memories(self, place: Place, own: bool) -> list[Tensor]:
        memories = place.subject.memories
        merits = {
            at: one.merit - self.rules.fading * abs(at - place.frame)
            for at, one in memories.items()
            if own or at != place.frame
        }
        count = min(self.rules.memories, len(memories) - (not own))
        return [memories[at].contents for at in sorted(merits, key=merits.__getitem__, reverse=True)[:count]]

    def recall(self, view: CloseUps, own: bool = True) -> Verdict:
        """Ask by the best memories; unless `own`, by those of other frames only."""
        chosen = torch.stack([memory for place in view.places for memory in self.best_memories(place, own)])
        answers = self.sam.recall(view.image, chosen.unflatten(0, [len(view.places), -1]))
        doubted = answers.presence.new_tensor([[place.frame in place.subject.looming] for place in view.places])
        absent = (answers.presence * doubted < 0)[..., None, None]
        answers = answers._replace(logits=answers.logits.masked_fill(absent, self.NOTHING))
        covers = agreement(answers.logits, view.maps).covers
        return blended(answers, (covers + 1e-2) * answers.quality**self.OPINION, view.maps, self.SOFTNESS)

    def memorise(self, outlines: list[Outline]) -> None:
        """Give the subjects a memory of each outline that agrees with our map."""
        good = [one for one in outlines if one.answer.box and one.answer.covers >= self.rules.remembered]
        for some in in_batches(good, self.batch):
            answers = [outline.answer for outline in some]
            contents = self.sam.remember(_joined(some).image, torch.stack([answer.logits for answer in answers]))
            for (place, _, quality, covers, _, box), one in zip(answers, contents, strict=True):
                place.subject.memories[place.frame] = AnchorMemory(one, covers * quality, box)

    def prompt(self, view: CloseUps, wholes: bool = False) -> Verdict:
        return self.prompting(self.sam, view.image, view.maps, wholes)

    def hinted(self, outlines: list[Outline]) -> Iterator[Place]:
        """Yield for each outline a place that marks all which it hints at."""
        logits = torch.stack([outline.answer.logits for outline in outlines])
        share = (logits > -self.HINTED).float().mean([1, 2], keepdim=True)
        is_vague = share > self.prompting.GROUND  # It hints at the ground.
        least_nearby = -F.max_pool2d(-logits, self.SOLID, 1, self.SOLID // 2)
        logits = torch.maximum(logits, least_nearby + self.HINTED * ~is_vague)
        places = [outline.place for outline in outlines]
        chances = torch.stack([placed(one, place.window, self.size) for one, place in zip(logits, places, strict=True)])
        marks = (chances > 0.5).to(self.maps)
        for place, marked, box in zip(places, marks, unit_boxes(marks).flatten(1).tolist(), strict=True):
            yield place._replace(window=around(box, self.size), marks=marked)

    def completed(self, wholes: list[Outline]) -> list[Outline]:
        """Ask again from all that these answers hint at. Asked from a part, SAM is unsure of the whole's far end."""
        for _ in range(self.COMPLETIONS):
            wholes = list(self.asked(list(chain(*map(self.hinted, self.batches(wholes)))), self.prompt))
        return wholes

    def wholes(self, subjects: list[Subject]) -> list[Outline]:
        """Return the outlines of a larger whole on the anchors, of the subjects for which most probes show one."""

        def shown(anchors: Iterable[tuple[Subject, int]]) -> list[Outline]:
            places = [Place(one, frame, around(one.boxes[frame], self.size, self.ROOMY)) for one, frame in anchors]
            return [one for one in self.asked(places, partial(self.prompt, wholes=True)) if one.answer.whole]

        def probed(anchors: list[int]) -> list[int]:
            return sorted({anchors[(2 * n + 1) * len(anchors) // (2 * self.PROBES)] for n in range(self.PROBES)})

        probes = {subject: probed(subject.anchors) for subject in subjects}
        found = shown((subject, frame) for subject in subjects for frame in probes[subject])
        votes = Counter(outline.place.subject for outline in found)
        parts = [subject for subject in subjects if 2 * votes[subject] > len(probes[subject])]
        others = shown(
            (subject, frame) for subject in parts for frame in subject.anchors if frame not in probes[subject]
        )
        return self.completed([outline for outline in found if outline.place.subject in parts] + others)

    def learn(self, subjects: list[Subject]) -> list[Outline]:
        """Remember the subjects on their anchors. Returns the outlines whose views can serve again."""
        wholes = self.wholes(subjects)
        parts = {outline.place.subject for outline in wholes}
        anchors = [(subject, frame) for subject in subjects if subject not in parts for frame in subject.anchors]
        plain = list(self.asked([Place(one, at, around(one.boxes[at], self.size)) for one, at in anchors], self.prompt))
        known = [one for one in wholes + plain if one.place.frame not in one.place.subject.looming]
        looming = [one for one in wholes + plain if one.place.frame in one.place.subject.looming]
        self.memorise(known)
        self.memorise(self.asked_again([one for one in looming if one.place.subject.memories], self.recall))
        outvoted = [one for one in known if len(one.place.subject.memories) > 1]  # The others mend a stray answer.
        self.memorise(self.asked_again(outvoted, partial(self.recall, own=False)))
        return [outline for outline in plain if outline.place.subject.memories]

    def place(self, subject: Subject, frame: int) -> Place:
        """Return a frame's window, from our map in the nearest frame and what the nearest memory added to its own."""
        nearest = min(sorted(subject.memories), key=lambda at: abs(at - frame))
        remembered = subject.memories[nearest].box
        added = [theirs - ours for theirs, ours in zip(remembered, subject.boxes[nearest], strict=True)]
        left, top, right, bottom = subject.boxes[subject.frames[frame]]
        box = [left + min(added[0], 0), top + min(added[1], 0), right + max(added[2], 0), bottom + max(added[3], 0)]
        return Place(subject, frame, around(box, self.size))

    def __call__(self, subjects: list[Subject]) -> dict[Subject, list[Answer]]:
        """Return for each subject an answer for each of its frames, or none if no anchor agrees."""
        learned = self.asked_again(self.learn(subjects), self.recall)
        viewed = {outline.place[:2] for outline in learned}
        remembered = [subject for subject in subjects if subject.memories]
        places = [self.place(one, frame) for one in remembered for frame in one.frames if (one, frame) not in viewed]
        places += [outline.place._replace(window=outline.wider) for outline in learned if outline.wider]
        answers: dict[Subject, list[Answer]] = {subject: [] for subject in subjects}
        for outline in chain((one for one in learned if not one.wider), self.asked(places, self.recall)):
            answers[outline.place.subject].append(outline.answer)
        return answers
