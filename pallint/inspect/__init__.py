"""Shows the launches that a worker has described, in a terminal or as a web page."""
