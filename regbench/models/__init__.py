"""Networks, their norms, and the model.pt format."""

MODEL = "model.pt"
