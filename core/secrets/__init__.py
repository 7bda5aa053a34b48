"""Finding secrets in text, and standing placeholders in for them."""
