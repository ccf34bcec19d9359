"""Reading masks, maps and painted hints."""
