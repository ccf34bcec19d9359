"""Times peers that need packages of their own, in a process of its own: python bench/peers.py NAME FILE

Prints the seconds. `make bench` installs those packages in .peers.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def opencv_slic(count: int) -> Callable[[NDArray], NDArray]:
    import cv2

    cv2.setNumThreads(2)

    def run(image: NDArray) -> NDArray:
        side = round((image.shape[0] * image.shape[1] / count) ** 0.5)
        slic = cv2.ximgproc.createSuperpixelSLIC(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), cv2.ximgproc.SLIC, side, 15.0)
        slic.iterate(5)
        slic.enforceLabelConnectivity(25)
        return slic.getLabels()

    return run


def fast_slic(count: int) -> Callable[[NDArray], NDArray]:
    from fast_slic import Slic, supported_archs
    from fast_slic.avx2 import SlicAvx2

    fastest = SlicAvx2 if "x64/avx2" in supported_archs else Slic
    return lambda image: fastest(num_components=count, compactness=15, num_threads=2).iterate(image, 5)


def main(name: str, file: str) -> None:
    """Label the `(B, H, W, 3)` images in `file`, and put the labels in their place."""
    images, run, seconds = np.load(file), {"opencv": opencv_slic, "fast-slic": fast_slic}[name](600), []
    for _ in range(3):
        start = time.perf_counter()
        labels = [run(image) for image in images]
        seconds.append(time.perf_counter() - start)
    np.save(Path(file), np.stack(labels))
    print(min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
