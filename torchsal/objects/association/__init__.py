"""Linking detections into tracks. `model.py` runs the steps in this order.

1. `linker.py` links detections into tracklets, and tracklets into tracks.
2. `occlusion.py` places each track in the frames in which it is hidden, and smooths each object's box.
3. `part_merger.py` merges the tracks that are parts of one object.
4. `cell_assignment.py` divides each detection among the tracks that lie on it.
"""
