"""The analyses. Each module holds one: its result, its question, which declares its options, and its function."""
