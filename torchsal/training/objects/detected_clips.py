"""The detector's output on the training clips, matched to their true objects, and its augmentation."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...objects.detections import DetectionDecoder, Detections, concat_detections
from ...ops.track_states import as_state
from ..scenes.rng import Rng
from .examples import ExampleBatch
from .generator import MAX_ACTORS, UNKNOWN, uneven_times


class DetectedClip(NamedTuple):
    """A clip's detections with their ground truth, on the host.

    Attributes:
        detections: without their masks. While the clip is stored, only the `M` foreground cells have their `(M, .)`
            embeddings, and `unpack_embeddings` restores the rest.
        owners: `(T, h * w)` each cell's true object, as in `GeneratedClip`.
        overlaps: `(T, D, 1 + K)` the share of each detection that is background, and its IoU with each true object.
    """

    detections: Detections
    owners: Tensor
    overlaps: Tensor


@torch.no_grad()
def detect_clip(decoder: DetectionDecoder, batch: ExampleBatch, index: int) -> DetectedClip:
    """Run the detector on the clip at `index` in a `batch`, and return it in the form in which it is stored."""
    frames, saliency, flow = batch.frames[index], batch.saliency[index] / 255, batch.flow[index].float()
    detections = decoder(frames, saliency, flow, batch.camera[index] / 2, None)
    labels, columns = detections.labels.flatten(1).long(), MAX_ACTORS + 2
    owners = batch.owners[index].flatten(1).long().masked_fill(labels < 0, UNKNOWN)
    shared = flow.new_zeros(len(flow), (detections.states.shape[1] + 1) * columns)
    shared = shared.scatter_add_(1, (labels + 1) * columns + owners + 1, torch.ones_like(owners).float())
    shared = shared.view(len(flow), -1, columns)[:, 1:]
    areas = shared.sum(2, keepdim=True)
    unions = areas + shared.sum(1, keepdim=True) - shared
    overlaps = torch.cat([shared[..., 1:2] / areas.clamp(min=1), (shared / unions.clamp(min=1))[..., 2:]], 2)
    overlaps = overlaps[..., : max(int(owners.max()), 1) + 1]
    packed = detections._replace(masks=detections.masks[:, :1, :1], embeddings=detections.embeddings[labels >= 0])
    on_host = Detections(*(field.to("cpu", copy=True) for field in packed))
    return DetectedClip(on_host, owners.char().cpu(), overlaps.cpu())


def unpack_embeddings(clip: DetectedClip) -> DetectedClip:
    """Return a stored clip with an embedding for every cell."""
    is_foreground, packed = clip.detections.labels.flatten(1) >= 0, clip.detections.embeddings
    embeddings = packed.new_zeros(*is_foreground.shape, packed.shape[1]).index_put_((is_foreground,), packed)
    return clip._replace(detections=clip.detections._replace(embeddings=embeddings))


def append_look_alikes(clip: DetectedClip) -> DetectedClip:
    """Return the clip and then the same again, as if other objects that look the same came the same ways."""
    (background, ious), count = clip.overlaps.tensor_split([1], 2), clip.overlaps.shape[2] - 1
    second_half = torch.cat([background, torch.zeros_like(ious), ious], 2)
    overlaps = torch.cat([F.pad(clip.overlaps, [0, count]), second_half])
    owners = torch.cat([clip.owners.long(), clip.owners + count * (clip.owners > 0)])
    return DetectedClip(concat_detections([clip.detections] * 2), owners, overlaps)


def augment_clip(rng: Rng, clip: DetectedClip) -> DetectedClip:
    """Return the clip, perhaps twice, perhaps backwards, and perhaps with frames that repeat, freeze or are skipped."""
    is_visible = clip.overlaps[..., 1:].amax(1) > 0
    if not (is_visible[:4].any(0) & is_visible[-4:].any(0)).any() and rng.chance(0.6):  # No object stays throughout.
        clip = append_look_alikes(clip)
    length, states, is_repeat = len(clip.owners), clip.detections.states.clone(), clip.detections.is_repeat
    order = torch.from_numpy(uneven_times(rng, length)).long()
    order = order[order < length]
    if rng.chance(0.5):
        order, is_repeat = length - 1 - order, is_repeat.roll(-1)
        forwards, backwards = as_state(clip.detections.states), as_state(states)
        backwards.ahead[:], backwards.behind[:] = -forwards.behind, -forwards.ahead
    origin = clip.detections.camera.cumsum(0)[order]
    detections = Detections(*(field[order] for field in clip.detections._replace(states=states)))._replace(
        camera=origin.diff(dim=0, prepend=origin[:1]), is_repeat=is_repeat[order] | F.pad(order.diff() == 0, [1, 0])
    )
    return DetectedClip(detections, clip.owners[order], clip.overlaps[order])
