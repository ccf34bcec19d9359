"""Background subtraction: align the frames, fit a background image to them, and compare each frame with it."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage
from ..vision.camera.alignment import AlignedFrames, Alignment, ContextFrames
from ..vision.scene import Scene, fusion_size
from ..vision.superpixels import paint
from ..vision.tensors import dilate_maps, ramp
from .change import Change, PlateComparison
from .drift import Drift
from .plates import PlateFit, Plates
from .samples import BackgroundSampler, BackgroundSamples


class Survey(NamedTuple):
    """The work of `Background`'s first pass that its second pass uses again.

    Attributes:
        aligned: the key frames, their samples, and the homographies between them.
        samples: each key frame's samples, warped onto it and under its lighting.
        context: any images from outside a stream's window.
    """

    aligned: AlignedFrames
    samples: BackgroundSamples
    context: ContextFrames | None


class BackgroundWeights(Chunked):
    """Weigh each pixel as a sample of the background, in two half-size maps.

    The first is the background mask: 0 on and next to what is salient, and 1 elsewhere. The second is the pixel's
    reliability. It is 1, or less where the pixel looks like the object, which may be standing still there.
    """

    OBJECT_SALIENCY = (0.2, 0.6)  # The saliency over which the mask falls to 0. It is low, as excluding more is safer.
    LIKENESS_PENALTY = 0.7  # The reliability that a pixel loses if it looks just like the object.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        saliency, labels = chunk.rows["saliency"], chunk.rows["labels"]
        height, width = labels.shape[1:]
        saliency = paint(saliency, labels)[:, None] if saliency.dim() == 2 else resize(saliency, height, width)
        penalty = paint(self.LIKENESS_PENALTY * chunk.rows["likeness"], labels)[:, None]
        return {"weights": 1 - dilate_maps(torch.cat([ramp(saliency, *self.OBJECT_SALIENCY), penalty], 1))}

    def forward(self, scene: Scene, saliency: Tensor, likeness: Tensor, context: ContextFrames | None) -> Tensor:
        """Return `(B, M, 2, h, w)` for a clip's frames and then its `context`. `Background` describes the inputs."""
        rows = {"saliency": saliency, "likeness": likeness, "labels": scene.half_labels}
        weights = self.over_clips(rows, {}, [], scene.half_labels.shape[2] * scene.half_labels.shape[3])["weights"]
        if context is None:
            return weights
        # An object in the window's last frame may still be there in the later frames.
        last_weights = torch.where((context.times > 0).view(-1, 1, 1, 1), weights[:, -1:], 1.0)
        return torch.cat([weights, context.weights * last_weights], 1)


class Background(Stage):
    """Fit a plate, an image of the background alone, for each key frame, and compare each frame with its key's plate.

    It runs in two passes: `survey`, from the rough saliency of motion, and `forward`, from the fusion's first masks.
    Both take `saliency` in [0, 1], as `(B, T, N)` or `(B, T, 1, ., .)`, and keep what is salient out of the plates.
    `likeness`, `(B, T, N)` in [0, 1], says how much each superpixel looks like the object.
    """

    def __init__(self) -> None:
        super().__init__()
        self.alignment, self.drift, self.weighting = Alignment(), Drift(), BackgroundWeights()
        self.sampling, self.plates, self.comparison = BackgroundSampler(), PlateFit(), PlateComparison()

    def survey(
        self, scene: Scene, saliency: Tensor, likeness: Tensor, context: ContextFrames | None
    ) -> tuple[Survey, Change]:
        """Run the first pass: align the frames, measure their `Drift`, and compare them with half-size plates."""
        aligned, size = self.alignment(scene, context), fusion_size(scene)
        weights = self.weighting(scene, saliency, likeness, context)
        # No saliency excludes the objects in context frames, so those need a second round of the ghost test.
        samples = self.sampling(aligned, weights, 1 if context is None else 2)
        plates = self.plates(aligned, samples, weights, size, False)
        change = self.comparison(aligned, plates, weights[:, : saliency.shape[1], :1], self.drift(aligned, size))
        return Survey(aligned, samples, context), change

    def forward(self, scene: Scene, survey: Survey, saliency: Tensor, likeness: Tensor) -> tuple[Plates, Change]:
        """Run the second pass: fit plates at the working size to the same samples, and compare the frames with them."""
        weights = self.weighting(scene, saliency, likeness, survey.context)
        plates = self.plates(survey.aligned, survey.samples, weights, fusion_size(scene), True)
        return plates, self.comparison(survey.aligned, plates, weights[:, : saliency.shape[1], :1], None)


def change_planes(change: Change, prefix: str) -> dict[str, Tensor]:
    """Return the fields of `change`, except the drift, as planes whose names start with `prefix`."""
    planes = {"distance": change.distance, "ratio": change.ratio, "contrast": change.contrast}
    planes["noise"], planes["trust"] = change.noise, change.trust
    return {prefix + name: plane for name, plane in planes.items()}
