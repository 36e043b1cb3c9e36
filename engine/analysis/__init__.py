"""Pure functions from a session to a report."""
