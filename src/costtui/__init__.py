"""A live profiler that fits T = fixed + marginal × work."""
