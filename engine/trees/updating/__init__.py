"""Updating a tree when points are added or removed."""
