"""The kinds of network: tori and meshes, and any graph."""
