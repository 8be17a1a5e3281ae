"""The ops that take positions from a tensor, or find them."""
