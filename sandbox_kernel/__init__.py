"""Confine the shell commands of a notebook or an agent."""
