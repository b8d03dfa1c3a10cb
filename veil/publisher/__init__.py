"""What a publisher runs to put a site on a blinding server."""
