"""DOM hiding: the site runs in a browser at the publisher, and visitors get pictures of it."""
