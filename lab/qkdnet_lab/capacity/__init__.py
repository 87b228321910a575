"""`qkdnet plan`: whether a network's links can meet its demands, as a flow problem."""
