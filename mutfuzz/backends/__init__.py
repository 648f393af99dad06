"""The compilers, a folder each. Nothing outside this package knows one by name."""
