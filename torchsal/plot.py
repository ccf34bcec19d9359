"""A picture of what the long-term method saw in one frame."""

from typing import TYPE_CHECKING

from torch import Tensor
from torchvision.utils import flow_to_image

from .errors import import_optional
from .longterm.analysis import Analysis
from .ops import steps
from .vision.superpixels import paint

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_frame(analysis: Analysis, index: int) -> "Figure":
    """Plot frame `index` of `LongTermSaliency.analyse`. Show the figure in a notebook, or call its `savefig`."""
    scene, learned = analysis.scene, analysis.learned
    frame, labels = scene.frames[index], scene.labels[index, None]

    def to_pixels(values: Tensor) -> Tensor:
        return paint(values[index, None], labels)[0]

    outlines = steps(labels[None].float())[0].sum(0) > 0
    gradient = scene.gradient[index]
    panels = {
        "Frame": frame.clamp(0, 1).permute(1, 2, 0),
        "Superpixels": frame.clamp(0, 1).masked_fill(outlines, 1).permute(1, 2, 0),
        "Flow": flow_to_image(scene.flow[index, 0].detach().float()).permute(1, 2, 0),
        "Gradient": gradient / (gradient.max() + 1e-6),
        "Low-level": to_pixels(analysis.evidence.saliency),
        "Diffused": to_pixels(analysis.low_level),
        "Labels": to_pixels(learned.labels),
        "Transferred": to_pixels(learned.transferred),
        "Fused": to_pixels(learned.saliency),
        "Saliency": analysis.maps[index],
    }
    figure = import_optional("matplotlib.figure", "plot").Figure(figsize=(14, 7), layout="constrained")
    *cells, places, norms = figure.subplots(3, 4).flat
    for axes, (title, image) in zip(cells, panels.items(), strict=True):
        axes.imshow(image.detach().cpu(), cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])

    nearest = int((learned.anchors - index % len(scene.labels)).abs().argmin())
    x, y = learned.patterns.places[nearest].detach().cpu().T
    places.scatter(x, -y, c=learned.patterns.saliency[nearest].detach().cpu(), cmap="coolwarm", s=12)
    places.set(title=f"Patterns of anchor {int(learned.anchors[nearest])}", aspect="equal")
    sparse, anchors = learned.sparse.detach().cpu(), learned.anchors.cpu()
    norms.plot(sparse)
    norms.plot(anchors, sparse[anchors], "o")
    norms.axvline(index % len(sparse), color="grey")
    norms.set(title="Sparse norms and anchors", xlabel="frame")
    return figure
