"""Reading pipes, cameras and stream servers."""
