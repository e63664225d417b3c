"""The `oci` and `podman` backends.

On the host's own files, runc and crun only give the Linux fork server its namespaces (`oci_host`). Anywhere
else there may be no Python, so each command gets a container of its own, with the policy as its mounts and a
shell as its first process. That second way also has to work from macOS.
"""
