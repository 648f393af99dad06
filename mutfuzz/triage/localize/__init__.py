"""Where a failure happens, and what it takes."""
