"""What `tune` can try. Every remedy is an edit to the user's source, or a variable, or both."""
