"""Training the detector and the association, on crowds, traffic and encounters.

`examples.py` renders the clips that `batch_specs.py` describes, and runs the model on them. `detector.py` fits the
detector on those. `detected_clips.py` runs it, `association_samples.py` labels the association's decisions on its
detections, and `association.py` fits the association's scores.
"""
