"""The speed yardstick: python bench/front_end.py VIDEO

Prints the seconds that OpenCV needs, on two threads, just to prepare a clip for the method: at 240 pixels, DIS flow
both ways at its medium preset, the domain transform, and 600 SLIC superpixels. Decoding is not timed. It needs the
contrib build of OpenCV, which `make bench` installs in .peers.
"""

import sys
import timeit
from itertools import pairwise

import cv2
from numpy.typing import NDArray
from peers import opencv_slic

SHORT_SIDE, SUPERPIXELS = 240, 600


def prepare(frames: list[NDArray]) -> None:
    scale = SHORT_SIDE / min(frames[0].shape[:2])
    small = [cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for frame in frames]
    solver, slic = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), opencv_slic(SUPERPIXELS)
    for earlier, later in pairwise(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in small):
        solver.calc(earlier, later, None)
        solver.calc(later, earlier, None)
    for frame in small:
        slic(cv2.ximgproc.dtFilter(frame, frame, sigmaSpatial=10, sigmaColor=25, mode=cv2.ximgproc.DTF_RF))


def main(video: str) -> None:
    cv2.setNumThreads(2)
    capture, frames = cv2.VideoCapture(video), []
    while capture.grab():
        frames.append(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))
    print(min(timeit.repeat(lambda: prepare(frames), number=1, repeat=3)))


if __name__ == "__main__":
    main(*sys.argv[1:])
