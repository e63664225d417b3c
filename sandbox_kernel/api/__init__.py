"""The supervisor's client."""
