"""Products with listed rows of a large table, their sparse gradients, and updates along those."""
