"""Users' containers as chunks: each a Column with the owner of its memory.

A new container gets a family in `families`, a module that yields its chunks as `arrays`, `arrow`
and `pandas` do, and a branch in `cursor` and in `tables`. `rows` and `ngram_chunks` make columns of
tuples out of other chunks.
"""
