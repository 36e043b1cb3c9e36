"""The hooks that run in the user's interpreter, on the standard library alone.

Nothing that a program does may go differently because they are there, except that a trial's writes
go elsewhere. They load under a private name, so that it may use any costtui of its own.
"""
