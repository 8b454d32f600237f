"""The stored form, and the files that hold it."""
