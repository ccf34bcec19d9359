"""Writing and reading result folders, videos and reports."""
