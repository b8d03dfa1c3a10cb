"""What clients and providers agree on. Nothing here does I/O."""
