"""Exact neighbour searches: a k-d tree for few dimensions, and matrix products for many."""
