"""The locked kernel, in which Python cells are confined too."""
