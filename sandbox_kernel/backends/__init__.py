"""How a command is confined: probe the host, plan as plain data, then enforce."""
