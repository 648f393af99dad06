"""A finding's identity: evidence is gathered, and a table of rules turns it into an id."""
