"""The background as a cue: align the frames, model what lasts in them, and compare each frame with that."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage
from ..vision.batched import grow, ramp
from ..vision.camera.alignment import Alignment, ContextFrames, Views
from ..vision.scene import Scene, coarse_size
from ..vision.superpixels import paint
from .change import Change, PlateComparison
from .drift import Drift
from .plates import PlateFit, Plates
from .samples import Samples, Sampling


class Survey(NamedTuple):
    """What the first look at the background keeps for the second.

    Attributes:
        views: the aligned frames.
        samples: each key frame's, under one light.
        outlook: any pictures from beyond the window.
    """

    views: Views
    samples: Samples
    context: ContextFrames | None


class BackgroundWeights(Chunked):
    """Return `(B, M, 2, h, w)` for a clip's frames and any outlook: how far each pixel is unmarked, and its worth."""

    MARKED = (0.2, 0.6)  # The saliency from which a pixel is left out. A mask errs less on the large side.
    ALIKE = 0.7  # Pixels that resemble the object, which may be waiting there, get this much less weight.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        marks, labels = chunk.rows["marks"], chunk.rows["labels"]
        marks = paint(marks, labels)[:, None] if marks.dim() == 2 else resize(marks, labels.shape[1], labels.shape[2])
        alike = paint(self.ALIKE * chunk.rows["likeness"], labels)[:, None]
        return {"ground": 1 - grow(torch.cat([ramp(marks, *self.MARKED), alike], 1))}

    def forward(self, scene: Scene, marks: Tensor, likeness: Tensor, context: ContextFrames | None) -> Tensor:
        given = {"marks": marks, "likeness": likeness, "labels": scene.coarse}
        ground = self.over_clips(given, {}, [], scene.coarse.shape[2] * scene.coarse.shape[3])["ground"]
        if context is None:
            return ground
        # What is marked at the window's end may stay there.
        stays = torch.where((context.times > 0).view(-1, 1, 1, 1), ground[:, -1:], 1.0)
        return torch.cat([ground, context.ground * stays], 1)


class Background(Stage):
    """Fit a plate for each key frame to what is not marked, and compare each frame with it.

    `survey` does so from the first, rough marks, on the flow's grid. `forward` does it again from better ones, at the
    working size. Marks are `(B, T, N)` or `(B, T, 1, ., .)` in [0, 1], and `likeness` says how much each superpixel
    looks like what is marked.
    """

    def __init__(self, alignment: Alignment | None = None) -> None:
        super().__init__()
        self.alignment, self.drift, self.ground = alignment or Alignment(), Drift(), BackgroundWeights()
        self.sampling, self.plates, self.comparison = Sampling(), PlateFit(), PlateComparison()

    def survey(
        self, scene: Scene, marks: Tensor, likeness: Tensor, context: ContextFrames | None
    ) -> tuple[Survey, Change]:
        """The change carries the `Drift`."""
        views, ground, size = (
            self.alignment(scene, context),
            self.ground(scene, marks, likeness, context),
            coarse_size(scene),
        )
        # Nothing has marked the objects of an outlook's frames, so those take a second round.
        samples = self.sampling(views, ground, 1 if context is None else 2)
        plates = self.plates(views, samples, ground, size, False)
        change = self.comparison(views, plates, ground[:, : marks.shape[1], :1], [self.drift(views, size)])
        return Survey(views, samples, context), change

    def forward(self, scene: Scene, survey: Survey, marks: Tensor, likeness: Tensor) -> tuple[Plates, Change]:
        ground = self.ground(scene, marks, likeness, survey.context)
        plates = self.plates(survey.views, survey.samples, ground, coarse_size(scene), True)
        none: list[Tensor] = []
        return plates, self.comparison(survey.views, plates, ground[:, : marks.shape[1], :1], none)


def change_planes(change: Change, prefix: str) -> dict[str, Tensor]:
    named = {"distance": change.distance, "ratio": change.ratio, "contrast": change.contrast}
    named["noise"], named["trust"] = change.noise, change.trust
    return {prefix + name: plane for name, plane in named.items()}
