"""Detects near-duplicate images by a similarity search followed by pairwise alignment."""
