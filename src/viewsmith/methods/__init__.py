"""Self-supervised pretraining methods, one per module, built on lightly's heads and losses."""
