"""Augmentation policies, the batched operators that apply them, and their export to torchvision."""
