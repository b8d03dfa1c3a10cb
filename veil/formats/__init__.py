"""What publishers, servers and browsers exchange. Nothing here touches a socket."""
