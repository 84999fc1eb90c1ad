"""The bash dialect."""
