"""Building a tree from a set of points."""
