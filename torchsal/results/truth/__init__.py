"""Reading ground truth, and pairing it with results."""
