"""Choosing a stream's stages, by its model and its options."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

from torch import Tensor, nn

from ..hints import check_hints
from ..longterm.base import ClipModel
from ..objects.finder import ObjectFinder
from ..objects.results import ResultBuilder
from ..runtime.settings import ModelSettings
from ..vision.estimates import even_spans
from ..vision.frames import ResizeClips
from ..vision.shots import CutScore
from .adapter import fixed_length, tracker_step, window_step
from .analysers import EarlyShrinking, LongTermAnalyser, analyse_stateless, reduce_frames
from .carrying import CarryForward
from .causal import CausalEstimator
from .cuts import CutFinder
from .frame_buffer import FrameBuffer
from .lookahead import Lookahead
from .margins import objects_beyond
from .pipeline import Stream, StreamOptions
from .schedule import WindowPlan, plan_windows
from .stillness import StillnessTest
from .windowed import WindowedEstimator

LOW_RATE = 14  # Under this many frames a second, every frame is analysed. Ids would suffer, and there is time for it.


def _choose_stride(options: StreamOptions, settings: ModelSettings, buffer: FrameBuffer) -> int | None:
    """Return the stream's stride, or None if the model is to choose one for each window."""
    if options.stride is not None and (not isinstance(options.stride, Integral) or options.stride < 1):
        raise ValueError(f"expected a stride as a number of frames from 1, got {options.stride!r}")
    is_low_rate = buffer.rate is not None and buffer.rate < LOW_RATE
    return options.stride or settings.stride or (1 if is_low_rate else None)


def _windowed_estimator(
    model: Any,
    plan: WindowPlan,
    buffer: FrameBuffer,
    builder: ResultBuilder,
    stride: int | None,
    has_lag: bool,
    skips_still: bool,
) -> WindowedEstimator:
    """Return the estimator of a model that sees whole windows. With `skips_still` it is spared those without motion."""
    settings = ModelSettings.of(model)
    common_arguments = plan, settings.apply(CutFinder()).to(buffer.device), buffer.seams, builder.copies
    if (step := window_step(model)) is None:
        return WindowedEstimator(lambda frames: frames, partial(analyse_stateless, model), *common_arguments)
    reduce = partial(reduce_frames, short_side=settings.short_side, like=model.precision)
    first_step: Callable[[Tensor], Tensor] = reduce
    if buffer.device.type == "cpu" and isinstance(model, ClipModel) and not model.reads_full_size():
        working_size, resize = model.working_size(*builder.size), settings.apply(ResizeClips())
        first_step = EarlyShrinking(reduce, builder.size, working_size, resize, model.precision)
    analyser = LongTermAnalyser(
        window_step=step,
        reduce=first_step,
        short_side=settings.short_side,
        precision=model.precision,
        size=builder.size,
        stride=stride,
        refine=builder.needs_refinement,
        stillness=settings.apply(StillnessTest(builder.unignored)) if skips_still else None,
        lookahead=None if has_lag else Lookahead(buffer.sample_ahead(), reduce, buffer.device),
        buffer=buffer,
    )
    return WindowedEstimator(first_step, analyser, *common_arguments, analyser.begin)


def build_stream(model: nn.Module, buffer: FrameBuffer, options: StreamOptions) -> Stream:
    """Return the stream of an unwrapped `model` over the frames of `buffer`, of which there is at least one."""
    size, device, settings = buffer.size, buffer.device, ModelSettings.of(model)
    assert size is not None
    hints = check_hints(options.hints, size, buffer.count)
    lag = buffer.settle_lag(options.lag)
    plan = plan_windows(options.window, options.overlap, lag, fixed_length(model))
    stride = _choose_stride(options, settings, buffer)
    online_step = tracker_step(model)  # None for a model that takes windows.
    has_prompts = any(hint.frame is not None for hint in hints)
    has_minimums = (options.min_size, options.min_frames) != (0, 0)

    if options.objects or has_minimums or has_prompts:
        online_delay = lag if has_minimums else 0
        most_delay = plan.spare if online_step is None else online_delay
        waits = options.waits_for_min_frames or options.lag is None
        builder: ResultBuilder = ObjectFinder(
            model, hints, size, device, options.min_size, options.min_frames, most_delay, waits
        )
    else:
        builder = ResultBuilder(settings, hints, size, device)

    estimator: CausalEstimator | WindowedEstimator
    if online_step is not None:
        cut_score, carry = settings.apply(CutScore()).to(device), None
        if stride is not None and stride > 1:
            carry = settings.apply(CarryForward(settings.short_side)).to(device, next(model.parameters()).dtype)
        estimator = CausalEstimator(online_step, cut_score, buffer.seams, builder.copies, stride or 1, carry)
        batch_size, delay = 1, builder.delay
    else:
        skips_still = not has_prompts  # A hint may name a still thing.
        estimator = _windowed_estimator(model, plan, buffer, builder, stride, lag is not None, skips_still)
        _, batch_size = next(even_spans(plan.batch, builder.batch_size))
        delay = plan.advance + plan.overlap + builder.delay

    beyond = partial(objects_beyond, model, size) if options.objects else None
    waiting = max([delay, *(hint.frame or 0 for hint in hints)])
    return Stream(buffer, estimator, builder, beyond, batch_size, waiting)
