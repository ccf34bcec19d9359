"""The background as a cue: align the frames, model what lasts in them, and compare each frame with that."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage
from ..vision.batched import grow, ramp
from ..vision.scene import Scene, with_motion
from ..vision.superpixels import paint
from ..vision.views import Alignment, Outlook, Views
from .change import Change, Comparison
from .decomposition import Decomposition, Plates
from .drift import Drift
from .parallax import Parallax
from .stamps import Stamps
from .walks import Graph


class Survey(NamedTuple):
    """What is known of the background before anything is marked.

    Attributes:
        views: the aligned frames.
        stamped: `(B, R, 1, h, w)`, where stamps and logos lie over each key.
        scenery: `(B, T, N)`, what moves by parallax alone.
        rigid: `(B, T, N)`, the part of that which is proved.
        clarity: `(B, T)`, that of the flow, parallax included.
        outlook: any pictures from beyond the window.
    """

    views: Views
    stamped: Tensor
    scenery: Tensor
    rigid: Tensor
    clarity: Tensor
    outlook: Outlook | None


class Ground(Chunked):
    """Turn `(B, T, N)` scores into `(B, T, 2, h, w)`: how far each pixel is unmarked, and a factor on its worth."""

    MARKED = (0.2, 0.6)  # The saliency from which a superpixel is left out. A mask errs less on the large side.
    ALIKE = 0.7  # The worth that it loses by looking like the object, which may be waiting there.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"ground": 1 - grow(paint(chunk.rows["marked"], chunk.rows["labels"][:, None].expand(-1, 2, -1, -1)))}

    def forward(self, scene: Scene, saliency: Tensor, likeness: Tensor) -> Tensor:
        marked = torch.stack([ramp(saliency, *self.MARKED), self.ALIKE * likeness], 2)
        rows = {"marked": marked.flatten(0, 1), "labels": scene.coarse.flatten(0, 1)}
        return self.in_chunks(Chunk(rows, {}, []), marked.shape[0])["ground"].unflatten(0, marked.shape[:2])


class Background(Stage):
    """The low-rank models of a shot's background: over trajectories in `survey`, and over pixels in `forward`.

    Each argument replaces a default. Set the attribute `parallax` or `drift` to `None` to leave it out.
    """

    def __init__(self, alignment: Alignment | None = None, decomposition: Decomposition | None = None) -> None:
        super().__init__()
        self.alignment, self.decomposition = alignment or Alignment(), decomposition or Decomposition()
        self.parallax: Parallax | None = Parallax()
        self.drift: Drift | None = Drift()
        self.stamps, self.ground, self.comparison = Stamps(), Ground(), Comparison()

    def survey(self, scene: Scene, graph: Graph | None, outlook: Outlook | None) -> tuple[Scene, Survey]:
        """Return the scene with parallax taken out of its motion and slow motion put in, and what `forward` needs."""
        views, clarity = self.alignment(scene, outlook), scene.motion.clarity
        stamped, scenery = self.stamps(views), torch.zeros_like(scene.regions.areas)
        rigid = scenery
        if self.parallax is not None:
            motion, scenery, rigid = self.parallax(scene, graph)
            scene = with_motion(scene, motion)
        if self.drift is not None:
            scene = with_motion(scene, self.drift(scene, views, stamped))
        return scene, Survey(views, stamped, scenery, rigid, clarity, outlook)

    def forward(self, scene: Scene, survey: Survey, saliency: Tensor, likeness: Tensor) -> tuple[Change, Plates]:
        """Take the `(B, T, N)` saliency of what moves, and the `likeness` of each superpixel to that."""
        ground, outlook = self.ground(scene, saliency, likeness), survey.outlook
        if outlook is None:
            plates = self.decomposition(survey.views, ground)
        else:
            # What is marked at the window's end may stay there. Nothing has marked the other objects of later frames,
            # so those take a second round.
            stays = torch.where((outlook.times > 0).view(-1, 1, 1, 1), ground[:, -1:], 1.0)
            plates = self.decomposition(survey.views, torch.cat([ground, outlook.ground * stays], 1), 2)
        votes, strong, changed, unchanged, still, alone, restless = self.comparison(
            scene, survey.views, plates, survey.stamped, ground[:, :, :1], survey.clarity
        )
        # What only `Drift` saw is nearly still itself.
        drifting = (scene.motion.clarity - survey.clarity).clamp(min=0).sum(1) / (scene.motion.clarity.sum(1) + 1e-3)
        still = still * (1 - drifting.view(-1, 1, 1))
        return Change(votes, strong, changed, unchanged, still, alone * (1 - survey.scenery), restless), plates
