"""The policy: its model, its rules, and the order in which a call is decided."""
