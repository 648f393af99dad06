"""Turning the evidence about a failure into its id. No test is run here."""
