"""Watches one call, operation by operation, for its memory and its arithmetic."""
