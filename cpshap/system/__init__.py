"""Using the user's machine with care: `files` writes files, and `compiling` makes machine code."""
