"""Reading what the user asked for: flags, arg files and agent files."""
