"""Each import path that the docs of 0.3.0 show is still the home of its class or function."""

import importlib

import pytest

HOMES = {
    "counting.counter": "TrackCounter",
    "cues.background": "Background Survey",
    "cues.change": "Change",
    "cues.diffusion": "Diffusion",
    "cues.evidence": "Evidence",
    "cues.plates": "Plates",
    "cues.walks": "Graph",
    "errors": "HintWarning",
    "fusion.rounds": "FirstGuess Fusion",
    "fusion.steadying": "Decision",
    "fusion.weights": "shipped_fusion",
    "longterm.confirmation": "Confirmation",
    "longterm.learning": "Learned SelfLearning",
    "longterm.paper.labelling": "AdaptiveLabelling",
    "longterm.patterns": "Patterns",
    "longterm.refinement": "Refinement",
    "longterm.resemblance": "Resemblance",
    "longterm.transfer": "Transfer",
    "online.segmentation": "Segmenter",
    "plot": "plot_frame",
    "runtime.replay": "forget_graphs",
    "streaming": "stream_batches",
    "synthetic": "Clip render_clip",
    "training.tracker": "main",
    "vision.dinov2": "DINOv2",
    "vision.flow": "DenseFlow",
    "vision.other_flows": "DISFlow RAFTFlow",
    "vision.sam2": "SAM2",
    "vision.scene": "FrontEnd Scene",
    "vision.superpixels": "paint",
}


@pytest.mark.parametrize("path", HOMES)
def test_a_documented_name_is_defined_where_the_docs_say(path):
    module = importlib.import_module(f"torchsal.{path}")
    assert {getattr(module, name).__module__ for name in HOMES[path].split()} == {module.__name__}
