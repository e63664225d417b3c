"""The guest role: a confined kernel that may run commands, narrow them and ask, and nothing else.

Whatever comes from a guest is as untrusted as the output of a command.
"""
