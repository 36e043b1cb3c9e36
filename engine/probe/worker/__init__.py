"""The worker process. It needs only the standard library and runs on Python 3.10."""
