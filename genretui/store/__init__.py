"""A store: run folders, which are the truth, and the index that readers keep of them."""
