"""One key: its encoding as bytes, from a Python object and back. A new type of key goes here."""
