"""From maps to identities, and hints that choose among them."""
