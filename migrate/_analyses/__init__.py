"""What the rules need to know about a program. Nothing here edits it."""
