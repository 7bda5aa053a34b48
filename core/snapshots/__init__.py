"""Earlier versions of the workspace's files, for undo."""
