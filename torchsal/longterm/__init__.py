"""Long-term video saliency (Chen, Wang and Peng, 2019)."""
