"""PowerShell: its reader, its cmdlets and the .NET calls that are known."""
