"""Runs a script or notebook on the emulated device, under an audit.

The `supervisor` never loads torch. The program runs in a `child` process. That process, and each
one that it starts, keeps a `journal` on disk, so that there is a report however the program ends.
"""
