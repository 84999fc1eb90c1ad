"""cmd and PowerShell."""
