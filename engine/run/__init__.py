"""The engine thread: it plans a sweep, supervises workers and records what they send."""
