"""The library's version. It stands here so that no layer has to import the top-level package."""

__version__ = "0.2.0"
