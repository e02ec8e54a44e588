"""The optimisation behind `PoincareLabelEmbedder`."""
