"""What files with the same opening includes can share: their preprocessed text, a slice of it, and its compiled form."""
