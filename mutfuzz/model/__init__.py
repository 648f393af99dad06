"""The graph as plain data, and the edits that need no dialect."""
