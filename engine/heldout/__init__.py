"""Classifiers scored on rows that they were not fitted to, and the bounds on the Bayes error that follow."""
