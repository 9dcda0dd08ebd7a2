"""The `ringkas` command: one thin file per subcommand."""
