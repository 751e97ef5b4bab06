"""A run's figures, and the HTML page that holds them."""
