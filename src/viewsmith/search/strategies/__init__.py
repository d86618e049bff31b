"""The search strategies that `search.strategies` can name. `core.registry.STRATEGIES` lists them."""
