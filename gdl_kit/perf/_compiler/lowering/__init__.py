"""Turns a traced model into source code for PyG, DGL or the kit. It needs none of them."""
