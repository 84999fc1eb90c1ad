"""As much of CSS as it takes to tell what a page hides."""
