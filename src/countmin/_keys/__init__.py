"""One key: its encoding as bytes, from a Python object and back.

A new type of key gets a tag in `encoding`, a way in from `objects`, and a way back in `decoding`.
`times`, `decimals` and `identifiers` each encode one family of types.
"""
