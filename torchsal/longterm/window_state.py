"""What the windows of a stream pass on and remember."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..cues.change import excess
from ..cues.evidence import Evidence
from ..ops import blur, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import grow, ramp
from ..vision.camera.alignment import ContextFrames
from ..vision.estimates import Estimate
from ..vision.letterbox import CropRect
from ..vision.scene import Scene
from .analysis import Analysis
from .patterns import Patterns


class WindowState(NamedTuple):
    """What one window of a long shot hands to the next.

    Attributes:
        patterns: those of its last anchors, as in `Learned`.
        maps: `(B, S, H, W)`, of the `S` frames that the two windows share.
        plate: `(B, 3, H, W)`, its last background, if the model has one.
        known: `(B, 1, ., .)`, where that was seen.
    """

    patterns: Patterns
    maps: Tensor
    plate: Tensor | None
    known: Tensor | None


class WindowMaps(NamedTuple):
    """The result of one window of `T` frames, before it is brought to full size.

    Attributes:
        maps: `(T, H, W)` at the working size, or finer.
        confidence: `(T,)`.
        anchors: the numbers of the frames that were learned from.
        rect: the part of the window's frames that the maps show.
        flow: as in `Estimate`.
        camera: likewise.
    """

    maps: Tensor
    confidence: Tensor
    anchors: Tensor
    rect: CropRect
    flow: Tensor | None
    camera: Tensor | None


def window_maps(found: Analysis, clip: int, rect: CropRect) -> WindowMaps:
    """Return those of one `clip` of a batch. The scene's flow, which may span several frames, is scaled to one."""
    flow, partners = found.scene.flow[clip], found.scene.partners[clip]
    gaps = partners - torch.arange(len(partners), device=partners.device)[:, None]
    scales = (torch.arange(1, -2, -2, device=gaps.device) / gaps).nan_to_num(0.0, 0.0, 0.0).to(flow.dtype)
    camera = -found.scene.motion.camera[clip, :, 1, 0] * scales[:, 1:]
    flow = flow * scales.view(-1, 2, 1, 1, 1)
    return WindowMaps(found.finest[clip], found.confidence[clip], found.learned.anchors[clip], rect, flow, camera)


def estimate_of(window: WindowMaps, analysed: Sequence[int], size: Sequence[int]) -> Estimate:
    """Return the estimate for frames of `size`, of which the window had copies of the size `analysed`."""
    maps, confidence, anchors, rect, flow, camera = window
    scales = [size[axis] / analysed[axis] for axis in (0, 0, 1, 1)]
    rect = CropRect(*(round(edge * scale) for edge, scale in zip(rect, scales, strict=True)))
    is_anchor = torch.zeros_like(confidence, dtype=torch.bool).index_fill_(0, anchors, True)
    return Estimate(maps, confidence, is_anchor, rect, flow=flow, camera=camera)


def hand_over(found: Analysis, shared: int, anchors: int = 4) -> WindowState:
    """Pass on the maps of the last `shared` frames, the patterns of the last `anchors`, and the last plate."""
    features, places, saliency, weight = [field[:, -anchors:] for field in list(found.learned.patterns)]
    patterns, maps = Patterns(features, places, saliency, weight), found.maps[:, found.maps.shape[1] - shared :]
    plates = found.plates
    if plates is None:
        return WindowState(patterns, maps.clone(), None, None)
    return WindowState(patterns, maps.clone(), plates.colours[:, -1].clone(), plates.known[:, -1].clone())


def carried_patterns(window_state: WindowState | None) -> Patterns | None:
    return None if window_state is None else window_state.patterns


def recall(evidence: Evidence, scene: Scene, remembered: Tensor) -> Evidence:
    """Let the `(B, S, N)` `remembered` saliency of the first frames stand in, as far as nothing moves in them."""
    shared = remembered.shape[1]
    clarity = scene.motion.clarity[:, :shared, None]
    saliency = torch.lerp(remembered, evidence.saliency[:, :shared], clarity)
    weight = evidence.weight[:, :shared] + 1 - clarity
    return Evidence(
        torch.cat([saliency, evidence.saliency[:, shared:]], 1),
        torch.cat([weight, evidence.weight[:, shared:]], 1),
    )


def seen_ground(known: Tensor) -> Tensor:
    """Round a plate's `known` off, or it would fade from window to window."""
    return ramp(known, 0.1, 0.4)


class StillObjectMemory(Chunked):
    """Keep what the last window marked on ground that was never seen, for as long as the picture stays the same there.

    No cue of this window can know that such a thing once moved.
    """

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        maps, clips = chunk.rows["maps"], chunk.rows["clips"]
        apart = blur(blur((chunk.rows["halves"] - chunk.whole["then"][clips]).abs().mean(1, keepdim=True)), 2)
        same = 1 - ramp(excess(apart, apart.new_zeros([])), 0.3, 0.7)
        return {"maps": torch.maximum(maps, resize(same, maps.shape[2], maps.shape[3]) * chunk.whole["marked"][clips])}

    def forward(self, scene: Scene, maps: Tensor, window_state: WindowState) -> Tensor:
        """Add it to `(B, T, 1, h, w)` maps of any size."""
        clips, count, _, height, width = maps.shape
        middle, known = window_state.maps.shape[1] // 2, window_state.known
        marked = resize(window_state.maps[:, middle, None], height, width)
        if known is not None:  # Growing the unseen part leaves no seam between it and what the cues find.
            marked = marked * resize(grow(grow(1 - seen_ground(known))), height, width)
        given = {"maps": maps, "halves": scene.halves}
        given["clips"] = torch.arange(clips, device=maps.device)[:, None].expand(-1, count)
        whole = {"then": scene.halves[:, middle], "marked": marked}
        return self.over_clips(given, whole, [], scene.labels.shape[2] * scene.labels.shape[3])["maps"]


def context_frames(
    scene: Scene, window_state: WindowState | None, later: Tensor | None, worth: float = 3.0
) -> ContextFrames | None:
    """Return the last window's plate, at a higher `worth`, and the `(B, E, 3, H, W)` `later` frames."""
    clips, count, height, width = scene.coarse.shape
    frames: list[Tensor] = []
    ground: list[Tensor] = []
    beside: list[Tensor] = []
    times: list[Tensor] = []
    if window_state is not None:
        plate, known = window_state.plate, window_state.known
        if plate is not None and known is not None:  # Other bars may have given it another size.
            frames.append(resize(plate, scene.labels.shape[2], scene.labels.shape[3])[:, None])
            seen = seen_ground(resize(known, height, width))
            ground.append(torch.stack([seen, worth * seen], 2))
            beside.append(scene.partners.new_full([1], min(2 * window_state.maps.shape[1] // 3, count - 1)))
            times.append(scene.partners.new_full([1], -1))
    if later is not None:
        frames.append(later)
        ground.append(later.new_ones(clips, later.shape[1], 2, height, width))
        beside.append(scene.partners.new_full([later.shape[1]], count - 1))
        times.append(count + torch.arange(later.shape[1], device=later.device))
    if len(frames) == 0:
        return None
    return ContextFrames(torch.cat(frames, 1), torch.cat(ground, 1), torch.cat(beside), torch.cat(times))
