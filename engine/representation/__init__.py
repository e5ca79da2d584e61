"""Minimum probability of error signal representation (Silva and Narayanan), and the search for low-error rules."""
