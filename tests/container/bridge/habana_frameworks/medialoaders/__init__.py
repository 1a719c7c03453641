"""Stands in for the media loader, which shares the namespace package with the bridge."""
