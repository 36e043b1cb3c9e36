"""The study API. It needs only the standard library, since the worker imports it."""
