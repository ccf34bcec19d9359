"""From planes to log-odds: the network and its weights."""
