"""The settings of a study: one module per config section, the loader, and the option reference."""
