"""What SQL text would do to a database."""
