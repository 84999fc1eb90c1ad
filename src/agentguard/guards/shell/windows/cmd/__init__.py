"""cmd.exe: its reader and its built-in commands."""
