"""Users' containers as chunks of columns. A new container goes here."""
