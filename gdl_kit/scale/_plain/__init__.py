"""The servers that take an ordinary PyG model as it is, and check at start-up how to run it."""
