"""From a table's columns to points. Both APIs prepare their data with this code."""
