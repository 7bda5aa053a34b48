"""The frontend for editors: an Agent Client Protocol agent, on the official SDK."""
