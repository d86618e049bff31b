"""Pruners, which decide which partially trained policies continue to train."""
