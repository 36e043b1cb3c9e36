"""The inspectors, which the worker and the hooks of a watched script share.

An inspector is opened around some calls or steps, and gives a plain record when it is closed. It
does not know who starts the calls.

This package runs in the user's interpreter, from Python 3.10. It imports only the standard library,
itself and `unseen.py`. It finds torch and JAX in `sys.modules`, and never imports them.
"""
