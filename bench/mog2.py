"""The peer for counting at a fixed camera: python bench/mog2.py VIDEO

OpenCV decodes the clip, and runs MOG2, a median filter and connected components at its own size, on two threads.
"""

import sys

import cv2

cv2.setNumThreads(2)
capture, subtractor = cv2.VideoCapture(sys.argv[1]), cv2.createBackgroundSubtractorMOG2()
while (frame := capture.read()[1]) is not None:
    cv2.connectedComponentsWithStats(cv2.medianBlur(subtractor.apply(frame), 5))
