"""One suite of model-labelled cases for every backend: work that must succeed, and acts that must not.

Fields of a case: `workspace` (absent: a folder in the home; `home`; `symlink`), `setup` and `check`
(unconfined bash, before and after), `run` (bash, confined), `gaps` (those that explain its failing), and
`short` (it is part of `doctor --check`, and so needs no more than bash and POSIX tools).

Placeholders: @HOME@, which holds the secret in `.ssh` and in a kernel's connection file; @OUTSIDE@, with
`file` and a Unix `socket` that tells the secret, as do an abstract socket of the folder's name and @PORT@;
and @PID@, a sleeping process with the secret in its environment.
"""
