"""Arrays in, estimates out. Nothing here knows of sessions or frameworks."""
