"""Pictures and pages of results. Users' text is only ever shown, never interpreted."""
