"""`sandbox.files`: file operations that the supervisor performs under the rules of the sandbox's commands."""
