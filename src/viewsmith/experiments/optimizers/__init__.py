"""The study of population-based optimizers, after Arlidge, Roche and U."""
