"""Image and motion stages that both methods use."""
