"""What a person sees of a page, as small and inert HTML or Markdown."""
