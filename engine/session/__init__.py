"""Sessions: a spec plus append-only events, in memory and on disk."""
