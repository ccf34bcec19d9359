"""What each window of a stream returns, and what it passes on to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..cues.change import change_score
from ..cues.evidence import Evidence
from ..ops import blur, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.camera.alignment import ContextFrames
from ..vision.estimates import Estimate
from ..vision.letterbox import CropRect
from ..vision.scene import Scene
from ..vision.tensors import dilate_maps, ramp
from .analysis import Analysis
from .patterns import Patterns


class WindowState(NamedTuple):
    """What one window of a long shot passes on to the next.

    Attributes:
        patterns: the patterns of its last anchors, as in `Learned`.
        maps: `(B, S, H, W)` saliency of the `S` frames that the two windows share.
        plate: `(B, 3, H, W)` its last background image, if the model has one.
        known: `(B, 1, ., .)` in [0, 1], where the background in `plate` was really seen.
    """

    patterns: Patterns
    maps: Tensor
    plate: Tensor | None
    known: Tensor | None


class WindowMaps(NamedTuple):
    """The result of one window of `T` frames, before it is brought to full size. Exports store the fields' order.

    Attributes:
        maps: `(T, H, W)` saliency at the working size, or finer.
        confidence: `(T,)`.
        anchors: the indices of the frames that were learned from.
        rect: the part of the window's frames that the maps show.
        flow: as in `Estimate`.
        camera: as in `Estimate`.
    """

    maps: Tensor
    confidence: Tensor
    anchors: Tensor
    rect: CropRect
    flow: Tensor | None
    camera: Tensor | None


class ClipMaps(NamedTuple):
    """The fields of `WindowMaps` but for the `rect`, each with a leading `B`."""

    maps: Tensor
    confidence: Tensor
    anchors: Tensor
    flow: Tensor
    camera: Tensor


def window_maps(clips: ClipMaps, clip: int, rect: CropRect) -> WindowMaps:
    """Return the result for one `clip` of a batch."""
    maps, confidence, anchors, flow, camera = [field[clip] for field in list(clips)]
    return WindowMaps(maps, confidence, anchors, rect, flow, camera)


def window_estimate(window: WindowMaps, analysed_size: Sequence[int], size: Sequence[int]) -> Estimate:
    """Return the estimate for frames of `size`, of which the window had copies of `analysed_size`."""
    maps, confidence, anchors, rect, flow, camera = window
    scales = [size[axis] / analysed_size[axis] for axis in (0, 0, 1, 1)]
    rect = CropRect(*(round(edge * scale) for edge, scale in zip(rect, scales, strict=True)))
    is_anchor = torch.zeros_like(confidence, dtype=torch.bool).index_fill_(0, anchors, True)
    return Estimate(maps, confidence, is_anchor, rect, flow=flow, camera=camera)


def next_window_state(analysis: Analysis, shared_maps: Tensor, anchors: int = 4) -> WindowState:
    """Pass on the `(B, S, ., .)` maps of the shared frames, the patterns of the last `anchors`, and the last plate."""
    features, places, saliency, weight = [field[:, -anchors:] for field in list(analysis.learned.patterns)]
    patterns, plates = Patterns(features, places, saliency, weight), analysis.plates
    height, width = analysis.maps.shape[2:]
    is_finer = shared_maps.shape[1] > 0 and shared_maps.shape[2] != height
    maps = resize(shared_maps, height, width) if is_finer else shared_maps.clone()
    if plates is None:
        return WindowState(patterns, maps, None, None)
    return WindowState(patterns, maps, plates.colours[:, -1].clone(), plates.known[:, -1].clone())


def thin_state(state: WindowState | None, stride: int) -> WindowState | None:
    """Return the state with the maps of only those shared frames that the next window analyses."""
    return None if state is None else WindowState(state.patterns, state.maps[:, ::stride], state.plate, state.known)


def blend_previous_maps(evidence: Evidence, scene: Scene, previous: Tensor) -> Evidence:
    """Mix the `previous` window's `(B, S, N)` saliency into the first `S` frames, the more the less moves in them."""
    shared, saliency, weight = previous.shape[1], evidence.saliency, evidence.weight
    certainty = scene.motion.certainty[:, :shared, None]
    saliency = torch.cat([torch.lerp(previous, saliency[:, :shared], certainty), saliency[:, shared:]], 1)
    weight = torch.cat([weight[:, :shared] + 1 - certainty, weight[:, shared:]], 1)
    return Evidence(saliency, weight)


def _sharpen_known(known: Tensor) -> Tensor:
    """Push a plate's `known` towards 0 or 1, or it would fade from window to window."""
    return ramp(known, 0.1, 0.4)


class UnchangedMarks(Chunked):
    """Find what the previous window marked and has not changed since. No other cue knows that it once moved."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        clips = chunk.rows["clips"]
        difference = (chunk.rows["frames"] - chunk.whole["reference"][clips]).abs().mean(1, keepdim=True)
        changed = ramp(change_score(blur(blur(difference), 2), difference.new_zeros([])), 0.3, 0.7)
        return {"unchanged": chunk.whole["marks"][clips] * (1 - changed)}

    def forward(self, scene: Scene, state: WindowState) -> Tensor:
        """Return `(B, T, 2, h, w)` in [0, 1]: those marks, and the part of them whose background was never seen."""
        frames, (clips, count, height, width) = scene.half_frames, scene.half_labels.shape
        middle, known = state.maps.shape[1] // 2, state.known
        marked = resize(state.maps[:, middle, None], height, width)
        on_unseen = marked
        if known is not None:  # Growing the unseen part leaves no seam between it and what the other cues find.
            on_unseen = marked * resize(dilate_maps(dilate_maps(1 - _sharpen_known(known))), height, width)
        rows = {"frames": frames, "clips": torch.arange(clips, device=frames.device)[:, None].expand(-1, count)}
        whole = {"reference": frames[:, middle], "marks": torch.cat([marked, on_unseen], 1)}
        return self.over_clips(rows, whole, [], 4 * height * width)["unchanged"]


def context_frames(
    scene: Scene, state: WindowState | None, ahead: Tensor | None, plate_weight: float = 3.0
) -> ContextFrames | None:
    """Return further samples of the background: the previous window's plate, and `(B, E, 3, H, W)` frames `ahead`."""
    clips, count, height, width = scene.half_labels.shape
    frames: list[Tensor] = []
    weights: list[Tensor] = []
    nearest_frames: list[Tensor] = []
    times: list[Tensor] = []
    if state is not None:
        plate, known = state.plate, state.known
        if plate is not None and known is not None:  # Other black bars may have given the plate another size.
            frames.append(resize(plate, scene.labels.shape[2], scene.labels.shape[3])[:, None])
            known = _sharpen_known(resize(known, height, width))
            weights.append(torch.stack([known, plate_weight * known], 2))
            nearest_frames.append(scene.partners.new_full([1], min(2 * state.maps.shape[1] // 3, count - 1)))
            times.append(scene.partners.new_full([1], -1))
    if ahead is not None:
        frames.append(ahead)
        weights.append(ahead.new_ones(clips, ahead.shape[1], 2, height, width))
        nearest_frames.append(scene.partners.new_full([ahead.shape[1]], count - 1))
        times.append(count + torch.arange(ahead.shape[1], device=ahead.device))
    if len(frames) == 0:
        return None
    return ContextFrames(torch.cat(frames, 1), torch.cat(weights, 1), torch.cat(nearest_frames), torch.cat(times))
