"""Reads files once, as streams, into rows of keys and weights.

`streams` decompresses and decodes, and `blocks` cuts the result into whole lines. The reader of
each format turns a block into a job: an iterable of `Rows`, whose work is done as it is iterated,
so that it can run on another core. Every line is either a key in some `Rows` or one of its gaps.
"""
