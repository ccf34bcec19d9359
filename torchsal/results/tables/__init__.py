"""Writing the CSV, MOT and COCO files."""
