"""Assigns images to the training, validation and test splits without leakage between them."""
