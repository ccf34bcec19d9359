"""The long-term method, end to end."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..cues.background import Background, Survey
from ..cues.change import Change
from ..cues.decomposition import Plates
from ..cues.evidence import Evidence
from ..cues.features import ColourFeatures, LearnedFeatures
from ..cues.motion import MotionSaliency
from ..cues.walks import Graph
from ..objects.finding import Finding, checked_hints
from ..objects.hints import Hint
from ..objects.naming import Naming
from ..ops import resize
from ..result import Objects, Result
from ..runtime.chunks import set_chunk_size, write_rows
from ..runtime.stage import Stage
from ..vision.batched import any_object, ramp, stretch
from ..vision.dinov2 import DINOv2
from ..vision.drafts import batch_length, spans
from ..vision.frames import Brightening, Shrink, as_clips, check_video, working_size
from ..vision.letterbox import Picture, crop, find_pictures, whole_picture
from ..vision.output import FullSize, crispness, from_rows
from ..vision.scene import FrontEnd, Scene
from ..vision.superpixels import MapPooling
from .analysis import Analysis, first_clip
from .appearance import AppearanceModel
from .coherency import LowRankCoherency
from .confirmation import Confirmation
from .diffusion import Diffusion, settle
from .handover import Handover, Sketch, drafts_of, hand_over, outlook_of, recall
from .inputs import Given, both_ways, check_given
from .learning import Learned, SelfLearning
from .merging import Merging
from .painting import Painting
from .paper import paper_stages
from .patterns import Patterns, PatternSampler
from .recognition import Recognition
from .transfer import Transfer
from .verification import Verification
from .weights import migrate_weights


class LongTermSaliency(Stage):
    """Find what moves in one shot, using all of its frames.

    `B` is clips, `K` objects, `T` frames and `N` superpixels. Set the attribute `diffusion` or `background` to `None`
    to leave it out.

    Args:
        flow: a module from two `(B, 3, H, W)` batches to flow, in place of `DenseFlow`.
        features: from the scene and the full-size clips to `(B, T, N, F)` features, in place of `ColourFeatures`.
        low_level: from the scene to `Evidence`, in place of `MotionSaliency`.
        recognition: from that evidence, the scene, the features and the diffusion's `Graph` to better evidence.
        diffusion: in place of `Diffusion()`.
        learning: from the scene, the features, `(B, K, T, N)` saliency and any earlier `Patterns` to `Learned`, in
            place of `SelfLearning`.
        background: in place of `Background()`, which corrects the scene's motion and gives each pixel's `Change`.
        painting: from that saliency, the scene and any `Change` to `(B, K, T, H, W)` maps, in place of `Painting`.
        confirmation: from those maps, the scene and the features to better maps, such as `Confirmation`.
        refinement: from those maps, the full-size clips and the anchors to better maps of any size, as `Refinement`.
        front_end: from the clips at the working size and any given flow to a `Scene`, in place of `FrontEnd`.
        short_side: the size at which frames are analysed.
        chunk_size: frames of each clip that a stage takes at once. By default their size and the device decide. It
            trades memory for speed and does not change the result.
        seed: for the random draws of the default `learning`.

    Example:
        >>> out = LongTermSaliency()(torch.zeros(3, 3, 48, 64, dtype=torch.uint8))
        >>> out.saliency.shape, out.mask.any()
        (torch.Size([3, 48, 64]), tensor(False))
    """

    CLEAREST = 4  # Presence is judged on this many frames. One or two that seem to move are often a compression fault.
    ABSENT = 0.2  # Up to this mean clarity of theirs, nothing in the shot moves.
    PRESENT = 0.5  # From this one on, something does for sure.
    WEAK = 0.5  # A frame whose saliency has a smaller range is not raised to 1.

    __jit_unused_properties__ = ("chunk_size",)
    precision: Tensor

    def __init__(
        self,
        *,
        flow: nn.Module | None = None,
        features: nn.Module | None = None,
        low_level: nn.Module | None = None,
        recognition: nn.Module | None = None,
        diffusion: Diffusion | None = None,
        learning: nn.Module | None = None,
        background: Background | None = None,
        painting: nn.Module | None = None,
        confirmation: nn.Module | None = None,
        refinement: nn.Module | None = None,
        front_end: nn.Module | None = None,
        short_side: int = 240,
        chunk_size: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if flow is not None and front_end is not None:
            raise ValueError("pass flow to the front end that you pass, not beside it")
        self.shrink, self.brightening, self.short_side = Shrink(), Brightening(), short_side
        self.front_end = front_end or FrontEnd(flow)
        self.features = features or ColourFeatures()
        self.low_level = low_level or MotionSaliency()
        self.recognition = recognition
        self.diffusion: Diffusion | None = diffusion or Diffusion()
        self.learning = learning or SelfLearning(
            patterns=PatternSampler(seed=seed), appearance=AppearanceModel(seed=seed)
        )
        self.background: Background | None = background or Background()
        self.merging, self.painting, self.verification = Merging(), painting or Painting(), Verification()
        self.confirmation, self.refinement = confirmation, refinement
        self.pooling, self.full_size = MapPooling(), FullSize()
        self.chunk_size = chunk_size
        self.register_buffer("precision", torch.zeros(0), persistent=False)  # Follows .to() and .double().

    @staticmethod
    def paper(*, flow: nn.Module | None = None, chunk_size: int | None = None, seed: int = 0) -> "LongTermSaliency":
        """Return a model of the paper's stages alone, with its weights."""
        model = LongTermSaliency(**paper_stages(flow, seed), chunk_size=chunk_size)
        model.diffusion = model.background = None
        return model

    @staticmethod
    def semantic(
        backbone: nn.Module | None = None,
        *,
        flow: nn.Module | None = None,
        refinement: nn.Module | None = None,
        chunk_size: int | None = None,
        seed: int = 0,
    ) -> "LongTermSaliency":
        """Return a model on the features of `backbone`: any module from frames to a feature map, or else `DINOv2`."""
        learning = SelfLearning(
            patterns=PatternSampler(seed=seed),
            coherency=LowRankCoherency(learned=True),
            transfer=Transfer(appearance=12.0, topology=3.0, spatial=2.0),
            appearance=AppearanceModel(seed=seed),
        )
        return LongTermSaliency(
            flow=flow,
            features=LearnedFeatures(DINOv2() if backbone is None else backbone),
            recognition=Recognition(),
            diffusion=Diffusion(features=3.0, gain=1.15),
            learning=learning,
            confirmation=Confirmation(),
            refinement=refinement,
            chunk_size=chunk_size,
        )

    @property
    def chunk_size(self) -> int | None:
        return self.shrink.chunk_size or None

    @chunk_size.setter
    def chunk_size(self, frames: int | None) -> None:
        set_chunk_size(self, frames)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        except torch.OutOfMemoryError as error:
            raise torch.OutOfMemoryError(
                "out of memory on the GPU: lower the model's chunk_size, or pass fewer frames at once, as "
                "torchsal.stream does"
            ) from error

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        migrate_weights(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def shrunk(self, clips: Tensor) -> Tensor:
        height, width = working_size(clips.shape[3], clips.shape[4], self.short_side)
        return self.shrink(clips, height, width, self.precision)

    def pooled(self, maps: Tensor, scene: Scene) -> Tensor:
        """Average `(B, S, C, h, w)` maps over the superpixels of the first `S` frames, as `(B, S, N, C)`."""
        areas = scene.regions.areas
        return self.pooling(maps.to(areas.dtype), scene.labels[:, : maps.shape[1]], areas.shape[2])

    def weigh(self, scene: Scene, features: Tensor, graph: Graph | None, given: Tensor | None) -> Evidence:
        """Return what the cues say, or else the caller's `(B, T, h, w)` map."""
        if given is not None:
            saliency = self.pooled(given[:, :, None], scene).permute(0, 3, 1, 2).clamp(0, 1)
            return Evidence(saliency, torch.ones_like(saliency))
        evidence = self.low_level(scene)
        if self.recognition is not None:
            if graph is None:
                raise ValueError("recognition needs the diffusion's graph, so that cannot be left out")
            evidence = self.recognition(evidence, scene, features, graph)
        return evidence

    def presence(self, scene: Scene, handover: Handover | None) -> Tensor:
        """Return how sure it is that anything in each clip moves, in [0, 1], to scale `(B, K, T, N)` by."""
        clarity = scene.motion.clarity
        clearest = clarity.topk(min(clarity.shape[1], self.CLEAREST), 1)[0].mean(1)
        presence = ramp(clearest, self.ABSENT, self.PRESENT).view(-1, 1, 1, 1)
        if handover is not None:
            presence = torch.maximum(presence, (2 * handover.maps.amax([2, 3, 4])).clamp(max=1)[..., None, None])
        return presence

    def moving(
        self, scene: Scene, features: Tensor, graph: Graph | None, given: Tensor | None, handover: Handover | None
    ) -> tuple[Evidence, Tensor, Learned, Tensor]:
        """Find what moves and learn its look. Returns the evidence, that diffused, the learning and the saliency."""
        evidence = self.weigh(scene, features, graph, given)
        carried: Patterns | None = None
        if handover is not None:
            remembered = self.pooled(handover.maps.transpose(1, 2), scene).permute(0, 3, 1, 2)
            evidence, carried = recall(evidence, scene, remembered), handover.patterns
        low_level = evidence.saliency
        if self.diffusion is not None and graph is not None:
            graph = self.diffusion.weaken(graph, features)
            low_level = self.diffusion(evidence, graph)
        learned = self.learning(scene, features, low_level, carried)
        saliency = stretch(settle(learned.saliency, graph), self.WEAK)  # Settling hides the seams between blocks.
        return evidence, low_level, learned, saliency

    def analyse_clips(
        self,
        clips: Tensor,
        given: Given,
        handover: Handover | None = None,
        ahead: Tensor | None = None,
        refined: bool = True,
    ) -> Analysis:
        """Run everything but the last upsampling on checked `(B, T, 3, H, W)` clips without bars.

        In a stream, `handover` comes from the last window, and `ahead` holds some of the shot's later frames. Unless
        `refined`, the refinement is left out.
        """
        guide, own_flow, own_features = self.shrunk(clips), given.flow, given.features
        gains = self.brightening.gains(guide)
        scene = self.front_end(self.brightening(guide, gains), None if own_flow is None else both_ways(own_flow, guide))
        features = self.features(scene, clips) if own_features is None else self.pooled(own_features, scene)
        graph: Graph | None = None
        if self.diffusion is not None:
            graph = self.diffusion.graph(scene)
        survey: Survey | None = None
        if self.background is not None and given.low_level is None:
            later: Tensor | None = None
            if ahead is not None:
                later = self.brightening(self.shrink(ahead, guide.shape[3], guide.shape[4], guide), gains)
            scene, survey = self.background.survey(scene, graph, outlook_of(scene, handover, later))

        evidence, low_level, learned, moving = self.moving(scene, features, graph, given.low_level, handover)
        presence = self.presence(scene, handover) if given.low_level is None else guide.new_ones([])
        moving = moving * presence
        saliency = moving
        change: Change | None = None
        plates: Plates | None = None
        if self.background is not None and survey is not None:
            moving = moving * (1 - survey.rigid[:, None])
            found, plates = self.background(scene, survey, any_object(moving), any_object(learned.likeness * presence))
            saliency, change = self.merging(moving, found, graph), found

        maps = self.painting(saliency, scene, change)
        if change is not None:
            maps = self.verification(maps, scene, moving, change)
        if self.confirmation is not None:
            maps = self.confirmation(maps, scene, features)
        finest = maps
        if self.refinement is not None and refined:
            finest = self.refinement(maps, clips, learned.anchors)
            maps = resize(finest.flatten(0, 1), maps.shape[3], maps.shape[4]).view(maps.shape)
        confidence = crispness(maps)
        return Analysis(
            scene, guide, features, plates, change, evidence, low_level, learned, saliency, maps, confidence, finest
        )

    def pictures(self, clips: Tensor, given: Given) -> list[Picture]:
        """Find each clip's bars. What a caller gives covers the whole frame, so then none are cropped."""
        if given.flow is None and given.low_level is None and given.features is None:
            return find_pictures(clips)
        return [whole_picture(clips) for _ in range(clips.shape[0])]

    def results(self, clips: Tensor, given: Given, picture: Picture) -> dict[str, Tensor]:
        """Return the fields of `Result`, with a row for each frame, for clips that have the same bars."""
        found = self.analyse_clips(crop(clips, picture), given)
        maps, confidence, guide = any_object(found.finest), any_object(found.confidence), found.guide
        del found  # The results can then take the scene's memory.
        return self.full_size(maps, confidence, guide, clips, picture)

    def forward(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Result:
        """Find the object in `video`, `(T, 3, H, W)` RGB, as uint8 or as float in [0, 1].

        The other arguments replace what a stage would compute. Each covers the whole frame, at any size `h x w`.
        For a batch of clips, every argument and every field of the result has a leading `B`.

        Args:
            video: the frames of one shot.
            flow: `(T - 1, 2, h, w)` x and y from each frame to the next, in pixels of that size.
            low_level: `(T, h, w)` saliency in [0, 1].
            features: `(T, F, h, w)` to compare patterns by, on about the scale of colours in [0, 1].
        """
        clips = as_clips(video)
        given, leading = check_given(video, flow, low_level, features), list(video.shape[:-3])
        pictures = self.pictures(clips, given)
        if all([picture == pictures[0] for picture in pictures]):
            return from_rows(self.results(clips, given, pictures[0]), leading)
        fields: dict[str, Tensor] = {}
        for index, picture in enumerate(pictures):  # Their working sizes differ.
            part = self.results(clips[index : index + 1], given, picture)
            write_rows(fields, part, index * clips.shape[1], clips.shape[0] * clips.shape[1])
        return from_rows(fields, leading)

    def analyse(
        self, video: Tensor, flow: Tensor | None = None, low_level: Tensor | None = None, features: Tensor | None = None
    ) -> Analysis:
        """Return every intermediate for one clip, without its black bars. It takes what `forward` takes."""
        check_video(video)
        clips, given = video[None], check_given(video, flow, low_level, features)
        with self.running():
            return first_clip(self.analyse_clips(crop(clips, self.pictures(clips, given)[0]), given))

    @torch.no_grad()
    def objects(self, video: Tensor, hints: Iterable[Hint] = ()) -> Objects:
        """Divide the mask of one shot, `(T, 3, H, W)`, among its objects. `hints` choose and drop some."""
        check_video(video)
        size = video.shape[2:]
        finding = Finding(self, checked_hints(hints, size, len(video)), size, video.device, Naming.DELAY)
        batches = spans(0, len(video), batch_length(self, size, video.device))
        with self.running():
            drafts = drafts_of(self, self.sketch(video, None, 0, None, finding.refined)[0], size, batches)
        return finding.collect(drafts, video)

    @torch.jit.export
    def sketch(
        self, video: Tensor, handover: Handover | None, shared: int, ahead: Tensor | None = None, refined: bool = True
    ) -> tuple[Sketch, Handover]:
        """Analyse one window for `torchsal.stream`. Its last `shared` frames will be the next one's first."""
        picture = find_pictures(video[None])[0]
        later = None if ahead is None else crop(ahead[None], picture)
        found = self.analyse_clips(crop(video[None], picture), Given(None, None, None), handover, later, refined)
        maps, confidence = any_object(found.finest)[0], any_object(found.confidence)[0]
        sketch = Sketch(maps, found.guide[0], confidence, found.learned.anchors.flatten(), picture)
        return sketch, hand_over(found, shared)
