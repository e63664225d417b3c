"""The supervisor's second endpoint, through which a Jupyter server watches, stops and answers."""
