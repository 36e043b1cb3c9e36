"""How one series scales: from its samples to a model, predictions and findings."""
