"""Samplers, which propose new policies from the fitness of earlier ones."""
