"""One way to read any classifier: ours, wrapped, exported, or anyone else's."""
