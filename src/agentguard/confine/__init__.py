"""Run commands under a policy that the kernel enforces."""
