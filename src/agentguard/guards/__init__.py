"""The guards. Each is usable alone, and imported only when used."""
