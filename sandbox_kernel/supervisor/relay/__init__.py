"""Stands in, on the owner's machine, for a supervisor on another host.

The owner and the panel talk to it as to any supervisor. It keeps the approvals, the grants and the audit log,
passes the rest on, and believes nothing that comes back about what the user has allowed.
"""
