"""Columns of flat memory, hashed into blocks of keys with their counts and times."""
