"""Columns of flat memory, hashed into blocks of keys with their counts and times.

A Column describes memory that someone else owns. A Block is up to 2,048 hashed keys. The `column_`
modules fill a block without the GIL, and `list_keys` fills one from Python objects.
"""
