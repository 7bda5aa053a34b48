"""The review screen of /diff."""
