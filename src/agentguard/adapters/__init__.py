"""One module for each agent framework. Each has `guard(target, gate)` and `check(target, gate)`."""
