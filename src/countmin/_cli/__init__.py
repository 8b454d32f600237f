"""The command line: a thin caller of the library.

`commands` runs one of `top`, `show`, `query`, `diff` and `merge`. For `top`, `readers`
turns files into jobs and `tally` counts them. `output` writes for pipes, and `terminal` for people.
"""
