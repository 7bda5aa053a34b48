"""The tables that name dangerous words, protected paths and read-only programs, and matching against them."""
