"""From planes to log-odds: the network, its weights, and its fitting."""
