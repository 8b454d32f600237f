"""A sketch's state behind its lock: tables, candidates and time."""
