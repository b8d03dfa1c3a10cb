"""What MAGE stores and exchanges: types, plans, values and the files that hold them."""
