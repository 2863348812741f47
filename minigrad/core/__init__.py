"""Op, rules, layers and recording state. Nothing here knows any particular op."""
