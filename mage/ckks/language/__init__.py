"""From a program on encrypted vectors to bytecode for the planner. It sees no key and no data."""
