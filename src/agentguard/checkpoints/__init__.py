"""Copies of a workspace from before and after each call, and putting them back.

`scan` reads the workspace into the `trees` of a `database`. `history` says which call lies between
which two trees. `planning` works out what an undo would change, and `undo` carries that out.
"""
