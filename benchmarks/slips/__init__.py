"""Ground truth for triage: one-line slips, planted in a temporary copy of the installed TVM's Python."""
