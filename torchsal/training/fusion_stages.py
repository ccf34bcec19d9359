"""A long fit of the fusion, in stages that are kept on disk, so that it goes on after an interruption.

A stage measures new clips, and then takes steps on those and on the stages' before. Its steps run in a process of
their own, while the next stage's clips are measured. So those are measured with the weights of two stages before.
"""

from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..fusion.rounds import Fusion
from ..longterm.model import LongTermSaliency
from .fusion_loop import LabelledBatch, ReplayBuffer, load_batches, measure_samples, take_steps
from .optimiser import Muon, initialise_weights, learning_rate

AVERAGED_STAGES = 4


class FitPlan(NamedTuple):
    """How long a fit takes, how fast it learns, and where it keeps its work.

    Attributes:
        stages: the number of stages.
        batches: the batches of clips that each stage measures.
        kept_frames: the frames of each batch that are kept.
        steps: the optimiser's steps in each stage.
        step_frames: the frames of a step.
        rate: the highest learning rate.
        work: the folder for the examples and the weights of each stage.
    """

    stages: int
    batches: int
    kept_frames: int
    steps: int
    step_frames: int
    rate: float
    work: Path

    def example_path(self, number: int) -> Path:
        return self.work / "examples" / f"{number:05}.pt"

    def weights_path(self, finished_stages: int) -> Path:
        return self.work / f"weights-{finished_stages}.pt"


def save_whole(contents: Any, path: Path) -> None:
    """Save so that an interruption leaves no part of a file at `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(contents, partial := path.with_suffix(".part"))
    partial.replace(path)


def measure_stage(model: LongTermSaliency, dataset: Dataset[LabelledBatch], plan: FitPlan, stage: int) -> None:
    """Write those examples of a `stage`, counted from 0, that are not there yet."""
    numbers = range(stage * plan.batches, (stage + 1) * plan.batches)
    missing = [number for number in numbers if not plan.example_path(number).exists()]
    for number, batch in zip(missing, load_batches(dataset, missing, model.precision.is_cuda), strict=True):
        samples = measure_samples(model, batch, plan.kept_frames, torch.Generator().manual_seed(number))
        save_whole(samples, plan.example_path(number))


def fit_stage(features: int, plan: FitPlan, stage: int, device: torch.device, replayed_stages: int = 5) -> None:
    """Take the steps of a `stage` on the examples of the last `replayed_stages`, and write the weights after it."""
    fusion = Fusion(features).to(device)
    fusion.load_state_dict(torch.load(plan.weights_path(stage), weights_only=True))
    buffer = ReplayBuffer(torch.inf, torch.Generator().manual_seed(stage))
    numbers = range(max(stage + 1 - replayed_stages, 0) * plan.batches, (stage + 1) * plan.batches)
    examples = (torch.load(plan.example_path(number), device, weights_only=True, mmap=True) for number in numbers)
    buffer.batches = list(filter(None, examples))
    steps = range(stage * plan.steps, (stage + 1) * plan.steps)
    rates = [learning_rate(plan.rate, step, plan.stages * plan.steps) for step in steps]
    loss = take_steps(fusion, Muon(fusion), buffer, plan.step_frames, rates)
    save_whole(fusion.state_dict(), plan.weights_path(stage + 1))
    print(f"stage {stage + 1} of {plan.stages}: loss {loss:.3f}", flush=True)


def mean_weights(paths: list[Path]) -> dict[str, Tensor]:
    states = [torch.load(path, weights_only=True) for path in paths]
    return {name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]}


def fit_in_stages(model: LongTermSaliency, dataset: Dataset[LabelledBatch], plan: FitPlan) -> None:
    """Fit the model's fusion in place, from its weights, or from wherever the fit in `plan.work` has got to.

    It ends with the mean of the last stages' weights and of any that it began with. One stage's weights alone have
    learned their few examples by heart, and lost some of what they knew.
    """
    assert model.fusion is not None
    fusion, threads = model.fusion, torch.get_num_threads()
    averaged = list(range(1, plan.stages + 1))[-AVERAGED_STAGES:]
    if any(weights.any() for weights in fusion.parameters()):
        averaged.append(0)
    if not plan.weights_path(0).exists():
        initialise_weights(fusion, torch.Generator().manual_seed(0))
        save_whole(fusion.state_dict(), plan.weights_path(0))
    torch.set_num_threads(half := max(threads // 2, 1))
    try:
        with ProcessPoolExecutor(1, get_context("spawn"), torch.set_num_threads, (half,)) as pool:
            steps: Future[None] | None = None
            for stage in range(plan.stages):
                fusion.load_state_dict(torch.load(plan.weights_path(max(stage - 1, 0)), weights_only=True))
                measure_stage(model, dataset, plan, stage)
                if steps is not None:
                    steps.result()
                if not plan.weights_path(stage + 1).exists():
                    steps = pool.submit(fit_stage, fusion.features, plan, stage, model.precision.device)
            if steps is not None:
                steps.result()
    finally:
        torch.set_num_threads(threads)
    fusion.load_state_dict(mean_weights([plan.weights_path(stage) for stage in averaged]))
