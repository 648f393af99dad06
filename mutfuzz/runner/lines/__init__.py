"""Naming the lines of the compiler's Python that may hold a mistake. This runs inside the sandbox."""
