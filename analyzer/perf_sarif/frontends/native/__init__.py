"""What the languages share whose source fixes a kernel's signature, and that are compiled a file at a time."""
