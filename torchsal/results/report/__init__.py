"""Writing the HTML pages."""
