"""Value types and utilities that every other package uses. This package does not import torch."""
