"""Figures, tables and HTML of plain values. Users' text is only ever shown, never interpreted."""
