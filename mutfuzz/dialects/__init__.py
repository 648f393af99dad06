"""The languages that graphs are written in."""
