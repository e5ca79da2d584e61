"""Minimum probability of error signal representation (Silva and Narayanan), or MPE-SR."""
