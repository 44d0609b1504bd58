"""Plans: the fastest ways to train or serve a model on some chips."""
