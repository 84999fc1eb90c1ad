"""cmd and PowerShell. Each is loaded when it is first asked for."""

from importlib import import_module


def __getattr__(name: str) -> object:
    if name not in ("CMD", "POWERSHELL"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name.lower()}.shell").SHELL
