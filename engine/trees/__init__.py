"""Exact Euclidean minimum spanning trees: build, update and merge.

`tree.Tree` is the result and needs only NumPy. The other modules load Numba.
"""
