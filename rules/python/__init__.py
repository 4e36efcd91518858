"""The GPU frameworks of the user's Python environment."""
