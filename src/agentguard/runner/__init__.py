"""The reference runner: a small agent whose tools all go through the gate."""
