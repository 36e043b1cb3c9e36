"""Starting worker processes, talking to them and ending them."""
