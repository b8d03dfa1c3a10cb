"""One real run through each system, narrated and checked."""
