"""Estimators and tests, on arrays and trees. Nothing here knows of columns or a database."""
