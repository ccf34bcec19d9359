"""From frames to measurements: flow, superpixels, the camera, the scene and shots. It alone chunks frames."""
