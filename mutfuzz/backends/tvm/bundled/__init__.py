"""What a bundle carries besides its cases. `runner` and `runtime` are copied into it, and need only numpy."""
