from support.small import server, small  # noqa: F401 - fixtures.
