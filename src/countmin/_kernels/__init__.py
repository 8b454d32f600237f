"""The loops over cells, compiled once for each instruction set. A new kind of cell goes here."""
