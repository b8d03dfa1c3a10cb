"""The attested connection that carries user data: proxy to server, and server to server."""
