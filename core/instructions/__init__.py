"""What the user has written for models: agent definitions and skills."""
