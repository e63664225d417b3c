"""Answers the system calls that a command's filter pauses.

Invariants:
- A call is let continue only where the floor still checks it, since its arguments can change afterwards.
- Otherwise the broker makes the call itself, on its own copy of the arguments and on exactly the object
  that it checked.
- One thread makes every change to files, so a sandbox cannot race its own checks. Only waits (a FIFO, a
  blocking connect) go to other threads.
"""
