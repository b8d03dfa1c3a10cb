"""The language of secret integers. Running a program writes bytecode, and sees no secret."""
