"""`qkdnet apply`: makes a running network match its file."""
