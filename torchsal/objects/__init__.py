"""A multi-object tracker, which divides a model's mask among objects with ids.

`detector.py` and `detections.py` find each frame's objects, `association/` links them into tracks, and
`instance_masks.py` brings the ids to full size. `finder.py` runs these steps over a stream, in windows.
"""
