"""Your own models: loading them, bases that make them short, and the checks that every model must pass."""
