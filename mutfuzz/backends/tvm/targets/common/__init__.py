"""What several targets share. This folder is no target itself.

A *launcher* is a module that runs compiled functions where TVM's wheel has no runtime for them. mutfuzz imports it,
and a repro script holds a copy of it. So launchers, `launching` and `bridge` import only TVM, NumPy and the standard
library, and one another relatively. `replay` loads `probing` without mutfuzz, so the same holds for it.
"""
