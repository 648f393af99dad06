"""Writing a confirmed failure up as a finding. No test is run here."""
