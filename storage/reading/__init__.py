"""Reading files, arrays and frames as tables. docs/data.md has the rules."""
