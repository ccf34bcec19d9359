"""Light, weather, and the faults of a lens, a sensor and an encoder. None of them is an object."""

from collections.abc import Callable
from fractions import Fraction

import av
import cv2
import numpy as np

from .arrays import Size, float32
from .rng import Rng

Effect = Callable[[np.ndarray, int], np.ndarray]
"""From an `(H, W, 3)` float image and its frame's number to the image as it is then seen."""
LIGHT_STRIDE = 4  # A map of the light has one value for this many pixels of the frame, each way.
GRAIN_MARGIN = 48  # Each frame's grain is cut from one sheet, which is larger by this many pixels.


def _light_grid(size: Size) -> tuple[np.ndarray, ...]:
    """Return the x and y of a map of the light, in frame heights from the middle."""
    xs, ys = ((np.arange(0, side, LIGHT_STRIDE, np.float32) - side / 2) / size[0] for side in size[::-1])
    return tuple(np.meshgrid(xs, ys))


def _apply_gain(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return image * cv2.resize(float32(gain), image.shape[1::-1])


def _blend_colour(image: np.ndarray, opacity: np.ndarray, colour: float) -> np.ndarray:
    return image + (float32(colour) - image) * cv2.merge([float32(opacity)] * 3)


def _switch(rng: Rng, times: np.ndarray) -> np.ndarray:
    """Return 0 or 1 for each frame, with one or two changes, which may be gradual."""
    start, ease = rng.pick(list(times)) - 0.5, rng.pick([0.1, 0.1, 1, 5])
    end = start + rng.pick([1, rng.log_uniform(2, 40), 999])
    on = ((times - start) / ease).clip(0, 1) - ((times - end) / ease).clip(0, 1)
    return on if rng.chance(0.6) else 1 - on


def exposure(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """Steps, flashes and flicker, with a change of white balance."""
    level = rng.normal(0.4) * _switch(rng, times) + rng.normal(0.15) * _switch(rng, times)
    level += rng.uniform(0.5, 1.5) * (times == rng.pick(list(times))) * rng.chance(0.25)
    level += rng.log_uniform(0.005, 0.12) * rng.sine_wave(times, 2, 40) * rng.chance(0.4)
    gains = float32(np.exp(np.outer(level, 1 + 0.2 * rng.normals(3))))
    lifts = np.outer(rng.uniform(0, 0.3) * rng.chance(0.4) * level, np.ones(3))
    return lambda image, frame: cv2.transform(image, np.column_stack([np.diag(gains[frame]), lifts[frame]]))


def lamp(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """A pool of light or of shade that is switched, or that sweeps the scene as a torch or headlights do."""
    (xs, ys), sweeps = _light_grid(size), rng.chance(0.5)
    path = rng.normals(2) * (0.4, 0.25)
    path = path + np.outer(times - rng.pick(list(times)), rng.normals(2) * (0.07, 0.02) * sweeps)
    on = np.ones(len(times)) if sweeps else _switch(rng, times)
    width, height, edge = rng.log_uniform(0.12, 0.7), rng.log_uniform(0.1, 0.5), rng.log_uniform(1, 4)
    ambient, colour = rng.uniform(0.25, 0.9), float32(1 + 0.15 * rng.normals(3))
    colour *= rng.uniform(0.3, 1.1) if rng.chance(0.8) else -ambient * rng.uniform(0.2, 0.6)
    glare = rng.uniform(0, 0.3) * rng.chance(0.25)

    def effect(image: np.ndarray, frame: int) -> np.ndarray:
        distance = ((xs - path[frame, 0]) / width) ** 2 + ((ys - path[frame, 1]) / height) ** 2
        pool = float32(on[frame] * np.exp(-(distance.clip(0, 30) ** edge).clip(0, 30)))
        image = _apply_gain(image, ambient + pool[..., None] * colour)
        return _blend_colour(image, glare * cv2.resize(pool, size[::-1]), 1) if glare else image

    return effect


def clouds(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """Drifting shadows of clouds or of leaves, or else drifting fog."""
    xs, ys = _light_grid(size)
    noise = rng.smooth_noise(rng.log_uniform(6, 40), 256, 256, stretch=rng.uniform(1, 2))
    drift, edge = rng.normals(2) * rng.log_uniform(0.004, 0.04) * (1, 0.4), rng.log_uniform(1, 8)
    depth, is_fog = float32(rng.uniform(0.15, 0.55) * (1 + 0.1 * rng.normals(3))), rng.chance(0.3)

    def effect(image: np.ndarray, frame: int) -> np.ndarray:
        across, down = [float32(64 * (axis + step * times[frame])) for axis, step in zip((xs, ys), drift, strict=True)]
        density = cv2.remap(noise, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        opacity = 1 / (1 + np.exp(-density * (1.5 if is_fog else edge)))
        if is_fog:
            return _blend_colour(image, cv2.resize(depth[0] * opacity, size[::-1]), 0.75)
        return _apply_gain(image, 1 - opacity[..., None] * depth)

    return effect


def flicker_bands(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """The rolling bands of lamps that flicker."""
    ys, depth = np.repeat(_light_grid(size)[1][..., None], 3, 2), rng.uniform(0.03, 0.16)
    rate, speed = rng.log_uniform(5, 40), rng.normal(0.8)
    return lambda image, frame: _apply_gain(image, 1 + depth * np.sin(rate * ys + speed * times[frame]))


def night_mode(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """A switch to grey, in which things are bright by other rules, under the camera's own lamp."""
    (xs, ys), on = _light_grid(size), _switch(rng, times) > 0.5
    mix = np.tile(1 / 3 + 0.3 * rng.normals(3), (3, 1))
    beam = np.repeat((1 - rng.uniform(0, 0.8) * (xs**2 + ys**2).clip(0, 1))[..., None], 3, 2) / max(mix[0].sum(), 0.6)
    return lambda image, frame: _apply_gain(cv2.transform(image, mix), beam) if on[frame] else image


def precipitation(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """Rain, which is new in each frame, or snow, dust and gnats, which can be followed."""
    is_rain, side = rng.chance(0.5), max(size[0], 140)
    count = int(rng.log_uniform(14, 350) * size[0] * size[1] / (side * side * 1.8)) + 2
    closeness = rng.generator.random(count) ** rng.uniform(1, 4)
    starts, fall = rng.generator.random((count, 2)) * size[::-1], np.array([rng.normal(0.3), 1])
    steps = (fall + rng.log_uniform(0.03, 0.8) * rng.normals(count, 2) * (not is_rain)) * (0.3 + closeness[:, None])
    streak = side * (rng.log_uniform(0.03, 0.16) if is_rain else rng.log_uniform(0.002, 0.03))
    speed, phases = side * rng.log_uniform(0.003, 0.08), rng.generator.random(count) * 7
    widths = 2 + closeness * side * (rng.uniform(0, 0.012) if is_rain else rng.uniform(0.005, 0.045))
    intensities = 255 * rng.uniform(0.25, 1) * (1 - rng.uniform(0, 0.7) * rng.generator.random(count))
    colour, blur = rng.uniform(0.8, 1) if rng.chance(0.9) else 0.1, rng.uniform(0.4, 1.2)

    def effect(image: np.ndarray, frame: int) -> np.ndarray:
        positions = rng.generator.random((count, 2)) * size[::-1] if is_rain else starts + steps * speed * times[frame]
        positions[:, 0] += 3 * np.sin(times[frame] / 3 + phases)
        positions %= size[::-1]
        layer = np.zeros((2 * size[0], 2 * size[1]), np.uint8)
        ends = (2 * np.stack([positions, positions + streak * steps], 1)).astype(int).tolist()
        for (start, end), intensity, width in zip(ends, intensities.tolist(), widths.astype(int).tolist(), strict=True):
            cv2.line(layer, start, end, intensity, width)
        opacity = cv2.GaussianBlur(cv2.resize(layer, size[::-1], interpolation=cv2.INTER_AREA), (0, 0), blur)
        return _blend_colour(image, opacity / float32(255), colour)

    return effect


def strands(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """Threads of a web, or blades of grass, that sway out of focus just before the lens."""
    count, along = rng.pick([1, 2, 3, 5, 9]), np.linspace(0, 1, 16)[:, None]
    hub = rng.generator.random(2) * size[::-1]
    starts = hub + rng.normals(count, 1, 2) * size[0] * rng.pick([0.02, 0.15, 0.4])
    lines = starts + (along - rng.pick([0, 0.5])) * rng.normals(count, 1, 2) * size[0] * rng.uniform(0.3, 0.9)
    looseness = along**2 if rng.chance(0.4) else 4 * along * (1 - along)  # Held at one end, or at both.
    reach = size[0] * rng.log_uniform(0.005, 0.06)
    sways = reach * np.stack([rng.sway(times, 5, 25) + rng.sway(times, 20, 80) for _ in range(count)], 1)
    width, blur = rng.pick([1, 1, 2, 3]), rng.uniform(0.7, 3)
    strength, colour = rng.uniform(0.3, 1), rng.uniform(0.8, 1) if rng.chance(0.8) else 0.05

    def effect(image: np.ndarray, frame: int) -> np.ndarray:
        points = (8 * (lines + looseness * sways[frame, :, None])).astype(np.int32)
        layer = cv2.polylines(np.zeros(size, np.uint8), list(points), False, (255,), width, cv2.LINE_AA, 3)
        return _blend_colour(image, cv2.GaussianBlur(layer * float32(strength / 255), (0, 0), blur), colour)

    return effect


def defocus(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """A lens that hunts for its focus."""
    widths = rng.uniform(0.8, 3) * rng.sine_wave(times, 6, 50).clip(0) ** rng.pick([1, 4])
    return lambda image, frame: cv2.GaussianBlur(image, (0, 0), widths[frame]) if widths[frame] > 0.3 else image


def caption(rng: Rng, times: np.ndarray, size: Size) -> Effect:
    """A date whose last digits tick, a caption or a logo, near the top or the bottom."""
    scale, font = size[0] * rng.uniform(0.0011, 0.003) + 0.05, rng.pick([0, 1, 2, 3])
    top = rng.uniform(0.07, 0.16) if rng.chance(0.5) else rng.uniform(0.86, 0.98)
    origin, period = (int(size[1] * rng.uniform(0, 0.7)), int(size[0] * top)), rng.pick([1, 8, 24, 9999])
    start, letters = rng.integer(10**6), "".join(rng.pick("0123456789:- ABCEMSTV") for _ in range(2 + rng.integer(14)))
    inks = [(0.0, 3), (1.0, 1)] if rng.chance(0.5) else [(rng.pick([1.0, 1.0, 0.0, 0.7]), rng.pick([1, 2]))]

    logo_height = max(int(size[0] * rng.uniform(0.04, 0.13)), 3)
    logo_width = int(logo_height * rng.log_uniform(1, 9))
    corner = np.s_[max(origin[1] - logo_height, 0) : origin[1] + 2, origin[0] : origin[0] + logo_width]
    height, width = np.zeros(size)[corner].shape
    blocks = rng.normals(rng.pick([1, 3, 6]), rng.pick([1, 8, 30]), rng.pick([1, 3])) * rng.pick([0.2, 9]) + 0.5
    logo = cv2.resize(blocks.clip(0, 1), (width, height), interpolation=cv2.INTER_NEAREST).reshape(height, width, -1)
    opacity = rng.pick([0, 0, 0, 1, 1, rng.uniform(0.3, 1)])
    inks = [] if opacity and rng.chance(0.6) else inks

    def effect(image: np.ndarray, frame: int) -> np.ndarray:
        image[corner] += opacity * (logo - image[corner])
        for ink, thickness in inks:
            layer = np.zeros(size, np.uint8)
            text = f"{letters}{int(start + times[frame] // period) % 100:02}"
            cv2.putText(layer, text, origin, font, scale, 255, thickness, cv2.LINE_AA)
            rows = np.s_[max(origin[1] - size[0] // 5, 0) : origin[1] + size[0] // 10]
            image[rows] = _blend_colour(image[rows], layer[rows] / float32(255), ink)
        return image

    return effect


EFFECT_ODDS: dict[Callable[[Rng, np.ndarray, Size], Effect], float] = {
    clouds: 0.08,
    lamp: 0.17,
    night_mode: 0.045,
    precipitation: 0.16,
    strands: 0.06,
    flicker_bands: 0.03,
    exposure: 0.16,
    defocus: 0.045,
}
"""The share of a fixed camera's clips that has each effect, in the order in which the effects act."""


def random_effects(rng: Rng, times: np.ndarray, size: Size, odds_scale: float, may_snow: bool) -> list[Effect]:
    """Return the effects of one clip. Each has `odds_scale` times its chance in `EFFECT_ODDS`."""
    chosen = [make for make, odds in EFFECT_ODDS.items() if rng.chance(odds_scale * odds)]
    chosen += [caption] * rng.chance(0.13)
    return [make(rng, times, size) for make in chosen if may_snow or make is not precipitation]


def random_sensor(rng: Rng, size: Size) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that turns float images of `size` into bytes: at times soft, dark, grey or grainy."""
    gain = rng.log_uniform(0.12, 0.7) if rng.chance(0.12) else 1.0
    is_grey, blur = rng.chance(0.1), rng.uniform(0.4, 1.1) * rng.chance(0.3)
    noise = rng.normals(size[0] + GRAIN_MARGIN, size[1] + GRAIN_MARGIN, 4)
    colour = cv2.GaussianBlur(noise[..., 1:], (0, 0), rng.uniform(0.3, 1.5)) * rng.uniform(0, 2) * (not is_grey)
    noise = cv2.GaussianBlur(noise[..., 0], (0, 0), rng.uniform(0.2, 0.8))[..., None] + colour
    level = rng.log_uniform(0.012, 0.08) if rng.chance(0.13) else rng.log_uniform(0.001, 0.012)
    sheet = float32(noise * (level * gain**0.5 * rng.chance(0.85) / noise.std()))

    def capture(image: np.ndarray) -> np.ndarray:
        if is_grey:
            image = cv2.transform(image, np.full((3, 3), 1 / 3))
        if blur:
            image = cv2.GaussianBlur(image, (5, 5), blur)
        top, left = rng.integer(GRAIN_MARGIN), rng.integer(GRAIN_MARGIN)
        grain = sheet[top : top + size[0], left : left + size[1]]
        return cv2.addWeighted(image, 255 * gain, grain, 255 * rng.sign(), 0, dtype=cv2.CV_8U)

    return capture


def compress_h264(rng: Rng, frames: np.ndarray) -> np.ndarray:
    """Return `(T, H, W, 3)` frames as they come back from H.264, at any quality and with any rate of keyframes."""
    quality = rng.uniform(12, 27) if rng.chance(0.85) else rng.uniform(27, 36)
    settings = f"keyint={rng.pick([8, 16, 30, 250, 250])}:scenecut=0:bframes={rng.pick([0, 3])}:log-level=none"
    settings += ":cpu-independent=1"  # Otherwise x264's AVX-512 code gives other bytes from run to run.
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], "yuv420p"
    encoder.time_base, encoder.thread_count, decoder.thread_count = Fraction(1, 24), 1, 1
    encoder.options = {"crf": f"{quality:.1f}", "preset": "veryfast", "x264-params": settings}
    packets = []
    for number, image in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), "yuv420p")
        frame.pts = number
        packets += encoder.encode(frame)
    decoded = [frame for packet in [*packets, *encoder.encode(), None] for frame in decoder.decode(packet)]
    return np.stack([cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420) for frame in decoded])
