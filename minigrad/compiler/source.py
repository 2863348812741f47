def to_source(): pass
