"""Backbones, one architecture per module, and classifier heads."""
