"""Three passes as a contributor might write them, each with a mistake in a corner."""
