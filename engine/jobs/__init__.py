"""What is stored, what is stale, and what to compute."""
