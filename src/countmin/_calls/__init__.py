"""Takes one key, or a batch of them, through an engine."""
