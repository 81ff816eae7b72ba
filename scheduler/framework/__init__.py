"""Extension points, and the profile that runs plugins through them."""
