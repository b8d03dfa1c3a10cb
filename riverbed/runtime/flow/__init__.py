"""How taint is kept on values and carried from operands to results."""
