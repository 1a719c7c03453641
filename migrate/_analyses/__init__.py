"""What the rules need to know about a program, and the helpers that they share."""
