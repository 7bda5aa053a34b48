"""Confining a command, so that it can run unasked."""
