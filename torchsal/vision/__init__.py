"""Measurements on frames: optical flow, superpixels, camera motion and cuts. Pretrained networks are wrapped here."""
