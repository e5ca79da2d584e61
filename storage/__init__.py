"""The DuckDB file: its schema, bulk input and output, and the file readers. All of the SQL is here."""
