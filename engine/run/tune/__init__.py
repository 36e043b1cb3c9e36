"""`costtui tune`: `source.py` surveys a script, `search.py` chooses and `arena.py` races."""
