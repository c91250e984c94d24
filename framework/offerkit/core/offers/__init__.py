"""Taking offers in and answering them."""
