"""Op, tape entries and recording state. Nothing here knows any particular op."""
