"""Ready-made studies. Each file is one, written against the public API alone.

The first line of a preset's docstring is its summary. `REQUIRES` lists the modules that it needs,
and `PROGRAMS` maps the programs that it needs to how to get them.
"""
