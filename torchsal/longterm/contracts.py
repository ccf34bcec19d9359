"""What each slot of `LongTermSaliency` must return. docs/stages.md says the same in words."""

import torch
from torch import Tensor

from ..cues.background import Survey
from ..cues.change import Change
from ..cues.evidence import Evidence
from ..cues.plates import Plates
from ..cues.walks import Graph
from ..fusion.rounds import FirstGuess
from ..fusion.steadying import Decision
from ..runtime.contracts import check_output, check_type
from ..vision.scene import Scene, fusion_size
from .learning import Learned


def check_floats(stage: str, layout: str, value: Tensor, sizes: list[int], scene: Scene) -> None:
    """Check floats of the scene's precision, with the sizes `(B, T, *sizes)`."""
    areas = scene.regions.areas
    check_output(stage, layout, value, list(areas.shape[:2]) + sizes, areas, areas.dtype)


def check_scores(stage: str, layout: str, value: Tensor, scene: Scene) -> None:
    check_floats(stage, layout, value, [scene.regions.areas.shape[2]], scene)


def check_scene(scene: Scene, frames: Tensor) -> None:
    if not torch.jit.is_scripting():
        check_type("front_end", scene, Scene)
    clips, count, _, height, width = frames.shape
    stage, rows, grid, floats = "front_end", [clips, count], [(height + 1) // 2, (width + 1) // 2], frames.dtype
    check_output(stage, "frames (B, T, 3, H, W)", scene.frames, list(frames.shape), frames, floats)
    check_output(stage, "half_frames (B, T, 3, h, w)", scene.half_frames, rows + [3] + grid, frames, floats)
    check_output(stage, "labels (B, T, H, W)", scene.labels, rows + [height, width], frames, torch.int32)
    check_output(stage, "half_labels (B, T, h, w)", scene.half_labels, rows + grid, frames, torch.int32)
    check_output(stage, "flow (B, T, 2, 2, h, w)", scene.flow, rows + [2, 2] + grid, frames, floats)
    check_output(stage, "partners (B, T, 2)", scene.partners, rows + [2], frames, torch.int64)
    check_output(stage, "regions.areas (B, T, N)", scene.regions.areas, rows + [-1], frames, floats)


def check_evidence(evidence: Evidence, scene: Scene) -> None:
    if not torch.jit.is_scripting():
        check_type("low_level", evidence, Evidence)
    check_scores("low_level", "saliency (B, T, N)", evidence.saliency, scene)
    check_scores("low_level", "weight (B, T, N)", evidence.weight, scene)


def check_graph(graph: Graph, scene: Scene) -> None:
    if not torch.jit.is_scripting():
        check_type("diffusion", graph, Graph)
    areas = scene.regions.areas
    sizes = [areas.shape[0], areas.shape[1] * areas.shape[2], -1]
    check_output("diffusion", "a graph's weights (B, T * N, K)", graph.weights, sizes, areas, areas.dtype)


def check_learned(learned: Learned, scene: Scene) -> None:
    if not torch.jit.is_scripting():
        check_type("learning", learned, Learned)
    check_scores("learning", "saliency (B, T, N)", learned.saliency, scene)
    check_scores("learning", "transferred (B, T, N)", learned.transferred, scene)
    check_floats("learning", "sparse (B, T)", learned.sparse, torch.jit.annotate(list[int], []), scene)
    check_output("learning", "anchors (B, R)", learned.anchors, [scene.labels.shape[0], -1], scene.labels, torch.int64)


def _check_change(change: Change, scene: Scene) -> None:
    check_floats("background", "distance (B, T, 1, ., .)", change.distance, [1, -1, -1], scene)
    check_floats("background", "ratio (B, T, 3, ., .)", change.ratio, [3, -1, -1], scene)
    check_floats("background", "contrast (B, T, 4, ., .)", change.contrast, [4, -1, -1], scene)
    check_floats("background", "noise (B, T, 2, ., .)", change.noise, [2, -1, -1], scene)
    check_floats("background", "trust (B, T, 3, ., .)", change.trust, [3, -1, -1], scene)


def check_survey(output: tuple[Survey, Change], scene: Scene) -> None:
    if not torch.jit.is_scripting():
        check_type("background", output, Survey, Change)
    _check_change(output[1], scene)


def check_background(output: tuple[Plates, Change], scene: Scene) -> None:
    if not torch.jit.is_scripting():
        check_type("background", output, Plates, Change)
    _check_change(output[1], scene)


def check_guess(guess: FirstGuess, scene: Scene) -> None:
    if not torch.jit.is_scripting():
        check_type("fusion.first", guess, FirstGuess)
    check_floats("fusion.first", "labels (B, T, 1, H / 4, W / 4)", guess.labels, [1] + fusion_size(scene), scene)


def check_decision(decision: Decision, scene: Scene) -> None:
    if not torch.jit.is_scripting():
        check_type("fusion.second", decision, Decision)
    check_floats("fusion.second", "maps (B, T, H, W)", decision.maps, list(scene.labels.shape[2:]), scene)
    check_floats("fusion.second", "confidence (B, T)", decision.confidence, torch.jit.annotate(list[int], []), scene)


def check_maps(stage: str, maps: Tensor, scene: Scene) -> None:
    """Check maps that may have any size."""
    check_output(stage, "maps (B, T, h, w)", maps, list(scene.labels.shape[:2]) + [-1, -1], scene.labels, None)
