"""Runs a trial so that it changes none of the user's files. `trial.py` is the way in."""
