"""Taking a user's values and names out of a failure."""
