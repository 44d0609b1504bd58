"""The routers. `routes.py` has their seam."""
