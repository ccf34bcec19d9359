"""The pictures that the device makes, against OpenCV's and FFmpeg's."""

import av
import cv2
import numpy as np
import pytest
import torch
from av.video.reformatter import Interpolation

from tests.io.footage import pictures
from torchsal.io.colour.tone_mapping import plane_views
from torchsal.results.overlay import OverlayBoxes, draw_overlay, id_colour
from torchsal.results.videos.reframing import crop_frames
from torchsal.results.videos.yuv_planes import PlaneLayout, RGBToYUV

FRAMES = torch.from_numpy(pictures(3, 96, 128)).permute(0, 3, 1, 2)


def drawn(ids, marks, device):
    frames = FRAMES.to(device)
    found = draw_overlay(
        frames, torch.from_numpy(ids).to(device), OverlayBoxes(*map(np.array, marks)), int((ids > 0).sum())
    )
    assert torch.equal(frames.cpu(), FRAMES)
    return found.permute(0, 2, 3, 1).cpu().numpy()


def test_objects_are_tinted_outlined_and_boxed(device):
    ids, expected = np.zeros((3, 96, 128), np.int32), pictures(3, 96, 128)
    marks = [0, 2, 2], [7, 7, 70000], [(20, 30, 61, 71), (10, 40, 51, 81), (70, 30, 111, 71)]
    for frame, number, (x1, y1, x2, y2) in zip(*marks, strict=True):
        mask, colour = cv2.circle(np.zeros((96, 128), np.uint8), (x1 + 20, y1 + 20), 20, 1, -1), id_colour(number)
        ids[frame][mask > 0] = number
        expected[frame][mask > 0] = (0.65 * expected[frame][mask > 0] + 0.35 * np.array(colour)).round()
        cv2.drawContours(expected[frame], cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, colour)
        cv2.rectangle(expected[frame], (x1, y1), (x2 - 1, y2 - 1), colour)
    differs = np.abs(drawn(ids, marks, device).astype(int) - expected).max(3) > 1
    for frame, number, (x1, y1, _, _) in zip(*marks, strict=True):
        label = differs[frame, y1 - 12 : y1, x1 : x1 + 8 * len(str(number))]
        assert label.mean() > 0.6
        label[:] = False
    assert not differs.any()


def test_a_label_reads_from_left_to_right_and_stays_in_the_frame(device):
    def ink(number, box):
        image = drawn(np.zeros((3, 96, 128), np.int32), ([1], [number], [box]), device)[1]
        return image.max(2) < 128

    one, two, both = (ink(number, (20, 30, 60, 70))[:30] for number in (1, 2, 12))
    assert any(np.array_equal(both, one | np.roll(two, shift, 1)) for shift in range(5, 10))
    assert ink(12, (126, 0, 128, 2)).sum() == both.sum() > 8


@pytest.mark.parametrize(("pixels", "bits"), [("yuv420p", 8), ("yuva420p", 8), ("yuva444p10le", 10)])
def test_planes_are_ffmpegs(device, pixels, bits):
    frames = torch.cat([FRAMES, FRAMES[:, :1]], 1) if "a" in pixels else FRAMES
    found = RGBToYUV(PlaneLayout((96, 128), "420" in pixels, bits, False))(frames.to(device))
    frame = av.VideoFrame.from_ndarray(
        frames[2].permute(1, 2, 0).contiguous().numpy(), "rgba" if "a" in pixels else "rgb24"
    )
    exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND
    frame = frame.reformat(format=pixels, dst_colorspace="ITU709", dst_color_range="MPEG", interpolation=exact)
    for ours, theirs in zip(found, plane_views(frame, np.uint8 if bits == 8 else np.uint16), strict=True):
        assert np.abs(ours[2].cpu().numpy().astype(int) - theirs).max() <= 2 ** (bits - 8)


@pytest.mark.parametrize(("size", "axis"), [((96, 54), 0), ((40, 128), 1)])
def test_crops_are_opencvs(device, size, axis):
    frames, corners = torch.randint(256, (3, 3, 96, 128), dtype=torch.uint8), np.zeros((3, 2))
    corners[:, axis] = 0.25, 31, 55.5
    for frame, corner, found in zip(frames, corners, crop_frames(frames.to(device), corners, size), strict=True):
        shift = np.column_stack([np.eye(2), -corner])
        expected = cv2.warpAffine(
            cv2.merge(list(frame.numpy())), shift, size[::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE
        )
        assert np.abs(found.permute(1, 2, 0).cpu().numpy().astype(int) - expected).max() <= 1
