"""What a bundle carries besides its cases. `runner.py` and `runtime.py` are copied into it, and import only numpy."""
