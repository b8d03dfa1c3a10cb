"""Private matching: the rows that two tables share, or only their count or a sum over them."""
