"""What only the disk can tell about a command: above all, the files that it reads unnamed."""
