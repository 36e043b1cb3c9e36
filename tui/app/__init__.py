"""The Textual app: the picker and the dashboard."""
